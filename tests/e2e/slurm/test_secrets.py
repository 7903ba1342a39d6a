"""A project's secrets reach its work on Slurm, and nothing that Slurm or the pool keeps shows them."""

import base64
import contextlib
import hashlib
import os
import sys
from pathlib import Path

import psutil

from gpupool.runner import slurm_spool
from gpupool.runner.slurm import work
from gpupool.runner.slurm.unsealing import OPENED, REFUSED
from tests.e2e.slurm.scenery import REPLICA, TEAMS, Caller, accounted, guarantee, nodes, serve, until_held
from tests.support.slurm import backing
from tests.support.slurm.config import CLUSTER, RUN
from tests.support.waiting import eventually

# Its digest, since the folder that it writes to is searched too.
SHOW = 'printf %s "$TOKEN" | sha256sum >> "$GPUPOOL_NAME.seen"; echo $$ >> "$GPUPOOL_NAME.pids"'
ASK = """
import marshal, sys
from gpupool.runner.slurm.unsealing import ask
answer = ask(sys.argv[1], sys.stdin.buffer.read())
print(answer[:1].decode(), marshal.loads(answer[1:])["service_secret"] if answer[:1] == b"+" else "")
"""


def disguises(value):
    """Itself, in hex, and in base64 wherever it may lie in what was encoded."""
    data = value.encode()
    shifted = (base64.b64encode(bytes(shift) + data)[4:-4] for shift in range(3))
    return [data, data.hex().encode(), *shifted]


def slurms_records(lab):
    for command in (["scontrol", "--details", "show", "job"], ["scontrol", "show", "step"]):
        yield " ".join(command), lab.run(command).stdout.encode()
    yield "sacct", lab.run(["sacct", "-aPD", "-S", "now-1hour", "-o", "ALL"]).stdout.encode()
    for (job,) in accounted(lab, "JobID"):
        yield f"script of {job}", script_of(lab, job).encode()
        for option in ("--batch-script", "--env-vars"):
            yield f"sacct {option} {job}", lab.run(["sacct", option, "-j", job], check=False).stdout.encode()
    tables = backing.query(lab, "SHOW TABLES FROM slurm_acct_db").split()
    everything = "".join(
        f"SELECT * FROM slurm_acct_db.{name};" for name in tables if f"{CLUSTER}_job" in name
    )
    yield "the accounting database", backing.query(lab, everything).encode()
    yield from files_in(RUN / "state", RUN / "spool", lab.logs)


def command_lines(lab):
    for process in lab.processes():
        with contextlib.suppress(psutil.Error):
            yield f"process {process.pid}", " ".join(process.cmdline()).encode(errors="replace")


def files_in(*folders):
    for path in (path for folder in folders for path in Path(folder).rglob("*")):
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                yield str(path), path.read_bytes()


def showing(places, value):
    return [name for name, content in places if any(one in content for one in disguises(value))]


def script_of(lab, job):
    return lab.run(["scontrol", "write", "batch_script", job, "-"], check=False).stdout


def ask_as(lab, user, job):
    """What n1's agent tells this user, who brings the sealed text of that job's script."""
    told = work.decode(script_of(lab, job).split()[-1])
    command = [sys.executable, "-c", ASK, f"{slurm_spool.ROOT}/n1/{slurm_spool.UNSEAL_SOCKET}"]
    return lab.run(command, user, input=f"{told['run_id']} {told['sealed']['text']}\n").stdout.split()


@nodes(2, gpus=4, conf="AccountingStoreFlags=job_comment,job_script,job_env")
def test_secrets_reach_work_with_no_control_plane_and_are_on_no_record(slurm_pool):
    pool, lab = slurm_pool.up({"teams": TEAMS, "guarantees": guarantee(2, block=2)}), slurm_pool.lab
    value, open_value = f"hf_{os.urandom(16).hex()}", os.urandom(16).hex()
    pool.gpupool("secret", "set", "TOKEN", "--project", "chat", stdin=value)
    given = {"secrets": ["TOKEN"], "env": {"OPEN": open_value}}

    def seen(name, count):
        eventually(lambda: len(pool.lines(f"{name}.pids")) >= count, f"{name} to start", 60)
        assert pool.lines(f"{name}.seen") == [f"{hashlib.sha256(value.encode()).hexdigest()}  -"] * count

    for name in ("chat.seen", "chat.pids"):  # its replicas run as two users
        (pool.folder / name).touch()
        (pool.folder / name).chmod(0o666)
    until_held(pool)
    pool.job("carol", "held", f"{SHOW}; sleep 600", guarantee="prod", **given)
    seen("held", 1)
    serve(pool, 2, guarantee="prod", command=["sh", "-c", f'{SHOW}; exec "$@"', "sh", *REPLICA], **given)
    pool.until("chat", ready_replicas=2, timeout_s=60)
    seen("chat", 2)

    lab.run(["scontrol", "update", "PartitionName=pool", "State=DOWN"])
    pool.job("carol", "gang", f"{SHOW}; sleep 600", nodes=2, **given)
    waiting = ["squeue", "-h", "--name=gang", "--format=%r"]
    eventually(lambda: lab.run(waiting).stdout.strip() == "PartitionDown", "the gang to wait in Slurm")
    with Caller(pool) as caller:
        pool.kill_control_plane()
        for node in list(pool.agents):
            pool.start_agent(node)
        assert not pool.lines("gang.pids")
        lab.run(["scontrol", "update", "PartitionName=pool", "State=UP"])
        seen("gang", 2)
        caller.goes_on()
    assert not caller.failures
    for pid in pool.lines("chat.pids"):
        psutil.Process(int(pid)).kill()
    seen("chat", 4)

    jobs = dict(line.split() for line in lab.run(["squeue", "-h", "--format=%j %i"]).stdout.splitlines())
    assert ask_as(lab, "bob", jobs["gang"]) == [REFUSED.decode()]
    assert ask_as(lab, "root", jobs["gang"]) == [REFUSED.decode()]
    spilled_as = lab.run(["squeue", "-h", "--format=%u", "-j", jobs["chat"]]).stdout.strip()
    opened, replicas_secret = ask_as(lab, spilled_as, jobs["chat"])
    assert (opened, len(replicas_secret)) == (OPENED.decode(), 64)
    assert "denied" in lab.run(["cat", f"{slurm_spool.ROOT}/n1/sealing-key"], "carol", check=False).stderr

    eventually(
        lambda: lab.run(["sacct", "--batch-script", "-j", jobs["gang"]]).stdout.count("exec"), "slurmdbd"
    )
    records = [*slurms_records(lab), *command_lines(lab), *files_in(slurm_spool.ROOT, lab.scratch / "home")]
    # A plain variable shows that the search finds what is there.
    found = " ".join(showing(records, open_value))
    for place in ("script of", "--batch-script", "database", str(RUN / "state"), str(RUN / "spool")):
        assert place in found
    assert showing([*records, *files_in(pool.folder)], value) == []
    assert showing([*records, *files_in(pool.home / "control" / "slurm")], replicas_secret) == []
    pool.gpupool("up", "--detach")
    assert pool.until("gang", state="running").restarts == 0
