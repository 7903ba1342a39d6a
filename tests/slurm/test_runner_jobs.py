"""What a job's batch script tells Slurm, and how it takes signals."""

import json
import os
import signal
import sys
import time

import pytest

from gpupool.domain.wire.routes import ReplicaAddress
from gpupool.engines.slurm.work.scripts import KILL_SIGNAL, STOP_SIGNAL, holder_script, job_script
from gpupool.runner.slurm import work
from tests.engines.bench import SECRET, lifeline, service
from tests.slurm.runner_bench import KEY, USER, RunnerBench

STUBBORN = "trap 'echo term' TERM; echo $PPID >> runners; while :; do sleep 600 & wait; done"
SERVE = """
import os, socket, sys, time
server = socket.create_server((sys.argv[1], int(os.environ["PORT"])))
time.sleep(600)
"""


@pytest.fixture
def bench(slurm_22):
    return RunnerBench(slurm_22)


def test_the_exit_code_tells_the_result_with_no_agent(bench):
    by_rank = "[ $GPUPOOL_NODE_RANK = 1 ] && exit 5; sleep 600"
    cases = [
        ("0:0", bench.submit(bench.launch("true"))),
        ("3:0", bench.submit(bench.launch("exit 3"))),
        ("139:0", bench.submit(bench.launch("kill -SEGV $$"))),
        ("127:0", bench.submit(bench.launch(("no-such-program",)))),
        ("0:14", bench.submit(bench.launch("sleep 600", time_limit_ms=100))),
        ("0:9", bench.submit(bench.launch("kill -KILL $PPID"))),
        ("0:0", bench.submit(bench.launch("true"), nodes=2, gpus=0, given_gpus=0)),
        ("5:0", bench.submit(bench.launch(by_rank), nodes=2)),
        ("0:14", bench.submit(bench.launch("sleep 600", time_limit_ms=100), nodes=2)),
    ]
    stopped = bench.launch("trap 'exit 0' TERM; echo up > up; sleep 600 & wait")
    cases.append(("0:15", job := bench.submit(stopped)))
    bench.words("up")
    bench.signal(job, STOP_SIGNAL)
    assert [bench.exit_code(job) for _, job in cases] == [expected for expected, _ in cases]


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_job_that_has_succeeded_runs_again_only_when_submitted_anew(bench, nodes):
    first = bench.launch("echo ran >> runs; exit 3", submitted_ms=1)
    good = ("sh", "-c", "echo ran >> runs")
    later = [bench.launch(good, workload_id=first.workload_id, submitted_ms=at_ms) for at_ms in (1, 1, 2)]
    seen = []
    for launch, runs in zip([first, *later], (1, 1, 0, 1), strict=True):
        job = bench.submit(launch, nodes=nodes)
        if runs:
            bench.take(launch, nodes)
        seen.append((bench.exit_code(job), len(bench.words("runs")) // nodes))
    assert seen == [("3:0", 1), ("0:0", 2), ("0:0", 2), ("0:0", 3)]


@pytest.mark.parametrize("nodes", [1, 3])
def test_a_stopped_job_gets_one_sigterm_and_keeps_its_gpus_until_cancelled(bench, nodes):
    launch = bench.launch(STUBBORN)
    job = bench.submit(launch, nodes)
    bench.words("runners", nodes)
    for name in (STOP_SIGNAL, STOP_SIGNAL, KILL_SIGNAL):
        bench.signal(job, name)
        time.sleep(0.2)
    for status, log in bench.take(launch, nodes):
        assert (status["exit_code"], "signalled_ms" in status, log) == (137, True, "term\n")
    bench.signal(job, KILL_SIGNAL)
    time.sleep(0.5)
    assert bench.field(job, "JobState") == "RUNNING"
    began = time.monotonic()
    bench.lab.run(["scancel", job])
    assert bench.exit_code(job) == "0:15"
    assert time.monotonic() - began < 4


@pytest.mark.parametrize("nodes", [1, 2])
def test_slurms_own_sigterm_is_a_stop_with_time_to_save(bench, nodes):
    launch = bench.launch("trap 'trap \"\" TERM; sleep 0.3; exit 0' TERM; echo up >> up; sleep 600 & wait")
    job = bench.submit(launch, nodes)
    bench.words("up", nodes)
    bench.lab.run(["scancel", job])
    for status, _ in bench.take(launch, nodes):
        assert (status["exit_code"], "signalled_ms" in status) == (0, True)
    assert bench.exit_code(job) == "0:15"


def test_a_killed_task_ends_its_whole_job_as_lost(bench):
    job = bench.submit(bench.launch("echo $PPID >> runners; while kill -0 $PPID; do sleep 0.1; done"), 2)
    os.kill(int(bench.words("runners", 2)[0]), signal.SIGKILL)
    assert bench.exit_code(job) == "0:9"


def test_nothing_starts_without_its_gpus(bench):
    alone, gang = bench.launch("touch ran"), bench.launch("touch ran")
    jobs = [bench.submit(alone, given_gpus=0), bench.submit(gang, 2, gpus=2), bench.sbatch(holder_script(1))]
    for status, log in bench.take(alone) + bench.take(gang, 2):
        assert status["lost"]
        assert "GPUs" in status["problem"] in log
    assert [bench.exit_code(job) for job in jobs] == ["0:9"] * 3
    assert not (bench.folder / "ran").exists()


def test_tasks_get_their_text_unchanged_and_little_of_slurm(bench):
    text = "'\"\n#SBATCH --account=vision\n$(id)" + "x" * 100_000
    show = (sys.executable, "-S", "-c", "import json, os; print(json.dumps(dict(os.environ)))")
    launch = bench.launch(show, env={"TEXT": text})
    assert "SBATCH" not in job_script(launch, KEY, 2, 2, True)
    bench.submit(launch, 2, gpus=2, given_gpus=2, listens_everywhere=True)
    taken = bench.take(launch, 2)
    first, second = (json.loads(log) for _, log in taken)
    assert first["TEXT"] == second["TEXT"] == text
    assert [status["gpus"] for status, _ in taken] == [second["CUDA_VISIBLE_DEVICES"]] * 2 == ["0,1"] * 2
    assert {name for name in second if "SLURM" in name or "GLOO" in name} == {"SLURM_JOB_ID", "SLURM_CONF"}
    assert (first["MASTER_ADDR"], first["MASTER_PORT"]) == (second["MASTER_ADDR"], second["MASTER_PORT"])
    assert second["MASTER_ADDR"].startswith("127.")


def test_a_node_without_a_spool_folder_logs_to_the_home(bench):
    launch = bench.launch("echo here")
    script = job_script(launch, KEY, 1, 0, False).replace("\nexec", "\nSLURMD_NODENAME=bare exec")
    assert bench.exit_code(bench.sbatch(script)) == "0:0"
    log = bench.lab.home(USER) / ".gpupool" / launch.workload_id / f"{launch.run_id}.0.log"
    assert log.read_text() == "here\n"


def test_work_that_an_older_version_queued_still_starts(bench):
    launch = bench.launch((sys.executable, "-S", "-c", SERVE, "127.0.0.1"), service=service(ready_path=None))
    head, _, encoded = job_script(launch, KEY, 1, 0, False).rstrip().rpartition("\n")
    old = {name: value for name, value in work.decode(encoded).items() if name not in ("container", "sealed")}
    old["service"]["secret"] = SECRET
    bench.sbatch(f"{head}\n{work.encode(old)}\n")
    status = bench.status(launch, "ready")
    with lifeline(ReplicaAddress("127.0.0.1", status["port"], status["lifeline_port"])) as state:
        assert state() == b"ready"


def test_secrets_that_were_sealed_for_another_user_fail_the_job(bench):
    launch = bench.launch("touch ran", unix_user="bob", secrets={"TOKEN": "hunter2"})
    with bench.unsealing():
        job = bench.submit(launch)
        ((status, log),) = bench.take(launch)
    assert f"not sealed for this run of {USER}" in status["problem"] in log
    assert bench.exit_code(job) == "126:0"
    assert not (bench.folder / "ran").exists()


def test_a_server_that_other_nodes_cannot_reach_is_not_ready(bench):
    hidden, reachable = (
        bench.launch((sys.executable, "-S", "-c", SERVE, host), service=service(ready_path=None))
        for host in ("127.0.0.1", "0.0.0.0")
    )
    with bench.unsealing():
        for launch in (hidden, reachable):
            bench.submit(launch, listens_everywhere=True)
        bench.status(reachable, "ready")
        status = bench.status(hidden, "problem")
    assert "0.0.0.0" in status["problem"]
    assert not status.get("ready")
    (spool,) = bench.spools(hidden)
    assert {"gpus", "port", "lifeline_port"} <= json.loads(spool.read_text().splitlines()[0]).keys()
    assert f"0.0.0.0:{status['lifeline_port']} " in bench.lab.run(["ss", "-Hltn"]).stdout
