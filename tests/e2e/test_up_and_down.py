"""Starting and stopping a pool."""

import json
import socket

import pytest

from tests.e2e.work import EXAMPLES, hold
from tests.support.live_pool import FREE_PORTS, is_alive, press_ctrl_c
from tests.support.nvml_stub import DRIVER_NOT_LOADED, NvmlStub, StubGpu

pytestmark = pytest.mark.slow

VIRTUAL = ("--detach", "--virtual-gpus", "2x4")


def apply_the_examples(pool):
    policy = pool.gpupool("apply", "--dry-run", "-f", EXAMPLES / "pool.yaml")
    work = pool.gpupool("apply", "--dry-run", "-f", EXAMPLES / "job.yaml", "-f", EXAMPLES / "endpoint.yaml")
    assert (policy.stderr + work.stderr, pool.client.workloads()) == ("", [])
    assert (policy.stdout + work.stdout).splitlines() == [
        "pool example would be unchanged",
        "job train would be created",
        "endpoint chat would be created",
    ]


def test_with_no_gpu_it_says_so_and_names_virtual_gpus(fresh):
    env = NvmlStub(fresh.folder).environment(init_error=DRIVER_NOT_LOADED)
    done = fresh.gpupool("up", *FREE_PORTS, env=env, status=1)
    assert (done.stdout, "No GPU" in done.stderr, "--virtual-gpus" in done.stderr) == ("", True, True)
    assert not fresh.home.exists()
    assert "not running" in fresh.gpupool("down").stderr


def test_the_examples_on_virtual_gpus(fresh):
    done = fresh.gpupool("up", *VIRTUAL, *FREE_PORTS, "-f", EXAMPLES / "pool.yaml")
    assert ("chat-prod" in done.stdout, "warning" in done.stderr) == (True, False)
    apply_the_examples(fresh)
    assert fresh.json("usage")["contract_cost"].keys() == {"USD"}


def test_the_examples_on_a_server_that_nvml_describes(fresh):
    fresh.env |= NvmlStub(fresh.folder).environment([StubGpu(f"GPU-{n}", n + 1, n) for n in range(8)])
    status = fresh.json("up", "--detach", *FREE_PORTS, "-f", EXAMPLES / "pool.yaml")
    assert [status[key] for key in ("gpus", "nodes", "virtual", "gpus_standby")] == [8, 1, False, 2]
    [node] = fresh.client.nodes()
    assert (node.gpu_type, [one.id for one in node.devices]) == ("h100", [f"GPU-{n}" for n in range(8)])
    apply_the_examples(fresh)
    fresh.gpupool("run", "--project", "llm", "--gpus", "h100:6", "--", "true")
    fresh.gpupool("down")
    assert "real GPUs in its record" in fresh.gpupool("up", *VIRTUAL, status=2).stderr


def test_in_the_foreground_ctrl_c_stops_only_the_control_plane(fresh):
    with fresh.started("up", "--virtual-gpus", "1x2", *FREE_PORTS, "--json") as up:
        assert "Ctrl-C stops its control plane" in up.stderr.readline()
        assert up.stderr.readline().startswith("The console is at http:")
        hold(fresh, "goes-on")
        printed, said = press_ctrl_c(up)
    assert (up.returncode, json.loads(printed)["pid"]) == (0, up.pid)
    assert said.startswith("The control plane has stopped.\nStill running: 1 job.")
    assert is_alive(*fresh.lines("goes-on.pids"))
    assert fresh.json("up", "--detach")["gpus"] == 2
    assert fresh.client.show("goes-on").state == "running"


@pytest.mark.parametrize(
    ("busy", "free", "cause"), [("--port", "--gateway-port", "in use"), ("--gateway-port", "--port", "taken")]
)
def test_a_busy_port(fresh, busy, free, cause):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        said = fresh.gpupool("up", *VIRTUAL, busy, port, free, 0, status=1).stderr
    assert (str(port) in said, cause in said, busy in said) == (True, True, True), said
    fresh.wait_for_no_process()
    assert fresh.json("up", "--detach", "--virtual-gpus", "1x1", *FREE_PORTS)["gpus"] == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("kind: pool\nguarantees:\n  big: {gpus: 9}", "bad.yaml:3: the guarantees are larger than the pool"),
        ("kind: pool\ntaems: {}", "bad.yaml:2: unknown key 'taems'. Did you mean 'teams'?"),
        ("kind: pool\nusers:\n  trainer: {unix_user: trainer}", "bad.yaml:3: this is a single-user pool"),
        ("kind: job\ncommand: 'true'", "bad.yaml:1: `up` takes a pool"),
    ],
    ids=["too large", "misspelt", "for a shared pool", "a job"],
)
def test_a_refused_first_policy_leaves_nothing(fresh, text, words):
    done = fresh.gpupool("up", *VIRTUAL, *FREE_PORTS, "-f", fresh.write("bad.yaml", text), status=2)
    assert words in done.stderr
    assert (fresh.processes(), fresh.home.exists()) == ([], False)


def test_a_refused_restart_changes_nothing(fresh):
    fresh.up("kind: pool\nname: first\nguarantees: {prod: {gpus: 4}}")
    fresh.gpupool("down")
    done = fresh.gpupool("up", "--detach", "--virtual-gpus", "1x2", status=2)
    assert "the guarantees are larger than the pool" in done.stderr
    fresh.wait_for_no_process()

    assert fresh.json("up", "--detach")["gpus"] == 8
    hold(fresh, "inside", guarantee="prod")
    fresh.gpupool("down")
    settings = (fresh.home / "settings.json").read_bytes()
    second = fresh.write("second.yaml", "kind: pool\nname: second")
    done = fresh.gpupool("up", "--detach", "--host", "127.0.0.2", "-f", second, status=2)
    assert "job 'inside' is live" in done.stderr
    assert "work is running" in fresh.gpupool("up", "--detach", "--virtual-gpus", "4x2", status=2).stderr
    assert (fresh.home / "settings.json").read_bytes() == settings
    status = fresh.json("up", "--detach")
    assert [status[key] for key in ("name", "gpus", "running_jobs")] == ["first", 8, 1]


def test_a_revoked_admin_token_does_not_lock_the_owner_out(fresh):
    [token] = fresh.up().client.tokens()
    fresh.gpupool("token", "revoke", token.id)
    assert "`gpupool down`" in fresh.gpupool("status", status=1).stderr
    fresh.gpupool("down")
    fresh.gpupool("up", "--detach")
    assert len(fresh.json("token", "list")) == 2


def test_a_detached_start_says_what_broke_it(fresh):
    fresh.write("sitecustomize.py", "import socket; socket.create_server = lambda *_, **__: 1 / 0")
    done = fresh.gpupool("up", *VIRTUAL, *FREE_PORTS, env={"PYTHONPATH": str(fresh.folder)}, status=1)
    assert "failed while starting: ZeroDivisionError" in done.stderr
