"""What each command prints, where it prints it, and how it exits."""

import json
import os
import re
import signal
from datetime import datetime

import httpx
import pytest

from tests.e2e.work import endpoint, hold, release, until_exists
from tests.support.live_pool import press_ctrl_c

pytestmark = pytest.mark.slow

PS_KEYS = {"id", "name", "kind", "state", "reason", "reason_code", "project", "team", "user", "priority"}
PS_KEYS |= {"gpus", "restarts", "exit_code"}
BUCKETS = ("used", "down", "standby", "free", "unprovisioned", "unknown")


def test_help_version_and_bad_usage(fresh):
    listed = set(re.findall(r"^  (\w+)  ", fresh.gpupool("--help").stdout, re.MULTILINE))
    assert listed >= {"demo", "up", "down", "status", "apply", "run", "ps", "show", "logs", "wait", "stop"}
    assert listed >= {"nodes", "events", "usage", "verify", "token", "key"}
    assert fresh.gpupool("--version").stdout.startswith("gpupool 0.")
    for arguments, words in [(["stauts"], "status"), (["run"], "CMD"), (["ps", "--jsno"], "--json")]:
        done = fresh.gpupool(*arguments, status=2)
        assert (done.stdout, words in done.stderr) == ("", True), done.stderr


def test_without_a_pool_commands_say_how_to_start_one(fresh):
    for arguments in (["status", "--json"], ["run", "--", "true"]):
        done = fresh.gpupool(*arguments, status=1)
        assert (done.stdout, "Start one with `gpupool up`" in done.stderr) == ("", True)
    assert not fresh.home.exists()


def test_the_port_refuses_endless_headers(pool):
    answer = httpx.get(f"{pool.client.status().url}/healthz", headers={"X": "a" * 2**16}, trust_env=False)
    assert answer.status_code == 431


def test_status_and_nodes(pool):
    hold(pool, "three", gpus=3)
    status = pool.json("status")
    assert {"pid", "url", "gateway_url"} <= status.keys()
    assert [status[key] for key in ("engine", "gpus", "isolation", "gpus_free")] == [
        "local",
        8,
        "advisory",
        5,
    ]
    assert "8 virtual GPUs on 2 nodes: 3 used" in pool.gpupool("status").stdout
    nodes = [[node[key] for key in ("name", "state", "reason", "gpus")] for node in pool.json("nodes")]
    assert nodes == [["virtual-0", "ready", "", 4], ["virtual-1", "ready", "", 4]]
    assert "three [0,1,2]" in pool.gpupool("nodes").stdout


def test_run_passes_on_output_and_status(pool):
    done = pool.gpupool("run", "--", "sh", "-c", "echo out; echo err >&2; printf 'no newline'")
    assert (done.stdout, done.stderr) == ("out\nerr\nno newline", "")
    done = pool.gpupool("run", "--name", "fails", "--json", "--", "echo noise; exit 7", status=7)
    assert json.loads(done.stdout)["exit_code"] == 7
    assert done.stderr == "noise\ngpupool: fails failed: exited with status 7\n"
    assert pool.gpupool("wait", "fails", status=7).stdout == ""
    assert pool.gpupool("logs", "fails").stdout == "noise\n"
    assert json.loads(pool.gpupool("logs", "fails", "--json").stdout)["text"] == "noise\n"
    pool.gpupool("run", "--", "sh", "-c", "kill -9 $$", status=137)


def test_run_says_why_it_could_not_start(pool):
    done = pool.gpupool("run", "--", "no-such-program", status=127)
    assert "no such program on PATH" in done.stderr
    (pool.folder / "not-on-path.py").touch()
    assert "write ./not-on-path.py" in pool.gpupool("run", "--", "not-on-path.py", status=127).stderr
    done = pool.gpupool("run", "--workdir", "absent", "--", "true", status=126)
    assert f"cannot enter the working folder {pool.folder}/absent" in done.stderr


def test_a_run_gets_its_folder_its_gpus_and_only_the_variables_it_was_given(pool):
    flags = ("--gpus", 2, "--name", "looks", "-e", "SET=a=b c", "-e", "PASSED")
    done = pool.gpupool("run", *flags, "--", "env", env={"PASSED": "on", "PRIVATE": "no"})
    env = dict(line.split("=", 1) for line in done.stdout.splitlines())
    wanted = {"SET": "a=b c", "PASSED": "on", "PRIVATE": None, "PATH": pool.env["PATH"]}
    wanted |= {"CUDA_VISIBLE_DEVICES": "0,1", "GPUPOOL_NAME": "looks", "PWD": str(pool.folder)}
    assert {name: env.get(name) for name in wanted} == wanted


def test_ctrl_c_detaches_from_run(pool):
    with pool.started("run", "--name", "long", "--", f"echo begun; {until_exists('long.done')}") as run:
        assert run.stdout.readline() == "begun\n"
        _, said = press_ctrl_c(run)
    assert (run.returncode, "the job goes on" in said, "gpupool logs -f long" in said) == (130, True, True)
    with pool.started("logs", "-f", "long") as logs:
        assert logs.stdout.readline() == "begun\n"
        assert pool.client.show("long").state == "running"
        release(pool, "long")
        assert logs.wait(60) == 0
    assert pool.json("wait", "long")["state"] == "succeeded"


def test_ps_show_wait_and_stop(pool):
    assert (pool.gpupool("ps").stdout, pool.json("ps")) == ("", [])
    job = hold(pool, "wide", gpus=4, nodes=2)
    queued = pool.submit("queued", "true")
    pool.apply(endpoint("serve", replicas={"min": 0}))
    listed = {one["name"]: one for one in pool.json("ps")}
    assert all(one.keys() >= PS_KEYS for one in listed.values())
    assert [listed["wide"][key] for key in ("id", "state", "gpus")] == [job.id, "running", 8]
    assert [listed["queued"][key] for key in ("id", "state", "reason_code")] == [
        queued,
        "waiting",
        "capacity",
    ]
    assert [listed["serve"][key] for key in ("kind", "state", "ready_replicas")] == ["endpoint", "idle", 0]
    assert "needs 1 GPU, and none is free" in pool.gpupool("ps").stdout
    assert "virtual-0:0,1,2,3 virtual-1:0,1,2,3" in pool.gpupool("show", job.id).stdout
    assert datetime.fromisoformat(pool.json("show", "wide")["started_at"]).tzinfo
    assert "still waiting" in pool.gpupool("wait", "queued", "--timeout", "10ms", status=1).stderr
    assert "Did you mean 'wide'?" in pool.gpupool("stop", "wdie", status=2).stderr

    assert pool.gpupool("stop", "queued").stdout == "job queued has stopped\n"
    pool.gpupool("wait", queued, status=1)
    pool.gpupool("stop", "wide")
    assert "stopped by" in pool.gpupool("wait", "wide", status=143).stderr
    assert pool.json("stop", "wide")["state"] == "stopped"
    assert [one["name"] for one in pool.json("ps")] == ["serve"]
    assert {"wide", "queued"} <= {one["name"] for one in pool.json("ps", "--all")}


def test_events(pool):
    with pool.started("events", "-f", "--json", "--limit", 1) as events:
        events.stdout.readline()
        pool.submit("noted", "true")
        seen = [json.loads(events.stdout.readline()) for _ in range(3)]
        assert (press_ctrl_c(events), events.returncode) == (("", ""), 0)
    assert [(one["subject"], one["kind"]) for one in seen] == [
        ("noted", kind) for kind in ("submitted", "started", "succeeded")
    ]
    assert pool.json("events", "--limit", 3) == seen
    assert f"priority [{seen[0]['actor']}]" in pool.gpupool("events", "--limit", 3).stdout


def test_usage_and_verify(pool):
    pool.gpupool("run", "--project", "counted", "--gpus", 2, "--", "sleep", "0.1")
    done = pool.gpupool("usage", "--by", "project,team,user", "--json")
    usage, hours = json.loads(done.stdout), json.loads(done.stdout)["gpu_hours"]
    assert datetime.fromisoformat(usage["from"]) < datetime.fromisoformat(usage["to"])
    assert hours["total"] == pytest.approx(sum(hours[bucket] for bucket in BUCKETS))
    [row] = [row for row in usage["rows"] if row["project"] == "counted"]
    assert {"team", "user"} <= row.keys()
    assert (row["gpu_hours"] > 0, row["cost"]) == (True, None)
    assert "these are virtual GPUs" in usage["warnings"]
    assert "warning: these are virtual GPUs" in done.stderr
    assert "counted" in pool.gpupool("usage").stdout
    assert pool.gpupool("usage", "--month", "2020-01").stdout.startswith("0.0000 ")
    assert "is not a date" in pool.gpupool("usage", "--from", "yesterday", status=2).stderr
    assert pool.gpupool("verify").stdout.endswith("verify passed\n")
    assert pool.json("verify")["passed"] is True


def test_tokens(pool):
    done = pool.gpupool("token", "create", "--user", "auditor", "--role", "viewer", "--expires", "30d")
    [secret] = done.stdout.splitlines()
    remote = {"GPUPOOL_URL": pool.client.status().url, "GPUPOOL_TOKEN": secret, "GPUPOOL_HOME": "elsewhere"}
    pool.gpupool("status", env=remote)
    assert "needs the role admin" in pool.gpupool("down", env=remote, status=1).stderr
    [token] = [one for one in pool.json("token", "list") if one["user"] == "auditor"]
    assert (token["role"], token["secret"], bool(token["expires_at"])) == ("viewer", None, True)
    assert token["id"] in pool.gpupool("token", "list").stdout
    assert pool.gpupool("token", "revoke", token["id"]).stdout == ""
    assert "revoked" in pool.gpupool("status", env=remote, status=1).stderr
    assert "'viewer'" in pool.gpupool("token", "create", "--role", "owner", status=2).stderr


@pytest.mark.parametrize(
    "arguments", ["status", "nodes --json", "events -f", "logs loud", "run -- seq 99999", "token create"]
)
def test_a_closed_pipe_is_no_error_worth_a_word(pool, arguments):
    pool.client.wait(pool.client.submit({"name": "loud", "command": "seq 99999"}).id)
    reading, writing = os.pipe()
    os.close(reading)
    with pool.started(*arguments.split(), stdout=writing) as command:
        os.close(writing)
        assert command.communicate(timeout=60)[1] == ""
    assert command.returncode in (1, -signal.SIGPIPE)


def test_no_stdout_at_all_is_fine(pool):
    assert pool.gpupool("status", prefix=["sh", "-c", 'exec "$@" >&-', "-"]).stderr == ""


def test_a_full_disk_under_stdout_is_one_line(pool):
    with open("/dev/full", "w") as full, pool.started("status", stdout=full) as command:
        assert command.communicate(timeout=60)[1] == "error: No space left on device\n"
    assert command.returncode == 1
