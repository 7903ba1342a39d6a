"""The lifecycle of a container, under real Podman."""

import json
import os
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from gpupool.agent.telemetry.local_origins import LocalOrigins
from gpupool.agent.telemetry.tracing import Tracer
from gpupool.domain.container import Allowance, Container, Mount
from gpupool.engines.local.inventory import GpuDevice, virtual_nodes
from tests.engines.bench import LocalBench, is_alive, kill, service
from tests.support.podman import IMAGE, podman_host
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

SLEEPER = "echo up > up; exec sleep 600"


@pytest.fixture(scope="module")
def host():
    with podman_host() as host:
        host.build_image()
        yield host


@pytest.fixture
def container(host, tmp_path):
    """Its working folder is the bench's."""
    folder = str(tmp_path.resolve())
    mounts, allowed = (Mount(folder, "/work", False),), (Allowance(folder, False),)
    return Container(IMAGE, mounts, allowed, "/work", runtime="podman", program=host.program)


def sleeper_of(runner):
    (found,) = eventually(lambda: [one for one in runner.children(recursive=True) if one.name() == "sleep"])
    return found


def test_variables_arrive_whole_and_neither_show_nor_steer_the_client(local, container, host):
    secrets = {"TOKEN": " a 'b' \"c\" $(d) #e ", "PEM": "first\nsecond-line\n", "LONG": "y" * 90_000}
    env = {"PATH": "/the/hosts", "VIRTUAL_ENV": "/the/hosts", "CONTAINERS_CONF": "/none", "HOME": "/srv"}
    launch = local.start(
        f"cat /proc/$$/environ > env; cat > stdin; df -k /dev/shm > shm; {SLEEPER}",
        env=env,
        secrets=secrets,
        gpus=(2, 3),
        container=replace(container, chosen_variables=("CONTAINERS_CONF", "HOME", *secrets)),
    )
    local.lines("up")
    inside = dict(one.split("=", 1) for one in (local.folder / "env").read_text().split("\0")[:-1])
    expected = {"PATH": "/image/bin:/bin", "CONTAINERS_CONF": "/none", "HOME": "/srv", **secrets}
    expected |= {"CUDA_VISIBLE_DEVICES": "2,3", "NVIDIA_VISIBLE_DEVICES": "void", "VIRTUAL_ENV": None}
    assert {name: inside.get(name) for name in expected} == expected
    assert (local.folder / "stdin").read_text() == ""
    assert int(local.lines("shm")[1].split()[1]) * 1024 > psutil.virtual_memory().total * 0.49
    runner = local.runner(launch)
    words = " ".join(word for one in runner.children(recursive=True) for word in one.cmdline())
    assert not [part for part in ("$(d)", "second-line", "y" * 99) if part in words]

    sleeper = sleeper_of(runner)
    assert Path(f"/proc/{sleeper.pid}/cgroup").read_text() == Path(f"/proc/{runner.pid}/cgroup").read_text()
    origin = Tracer(LocalOrigins(local.spool(""))).trace(sleeper.pid, None)
    assert (origin.is_traced, origin.run_id) == (True, launch.run_id)


def test_a_container_gets_exactly_its_gpus(tmp_path, container, host):
    devices = [
        {
            "name": f"GPU-{n}",
            "containerEdits": {"deviceNodes": [{"path": f"/dev/gpu{n}", "hostPath": "/dev/null"}]},
        }
        for n in range(4)
    ]
    cdi = json.dumps({"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices})
    host.world.run(["sh", "-c", "mkdir -p /run/cdi; cat > /run/cdi/nvidia.json"], input=cdi, check=True)
    machine = virtual_nodes("1x4")
    gpus = tuple(GpuDevice(str(n), uuid=f"GPU-{n}") for n in range(4))
    bench = LocalBench(tmp_path, replace(machine, devices={machine.nodes[0].name: gpus}))
    try:
        launch = bench.start("echo /dev/gpu* $CUDA_VISIBLE_DEVICES", gpus=(1, 3), container=container)
        assert (bench.ended(launch).exit_code, bench.log(launch)) == (0, "/dev/gpu1 /dev/gpu3 0,1\n")
    finally:
        bench.clean_up()


def test_without_a_command_the_entrypoint_runs_and_without_a_workdir_the_images(local, container):
    entered = local.start((), container=container)
    elsewhere = local.start(("pwd",), container=replace(container, workdir=None))
    for launch, log in ((entered, "entered\n"), (elsewhere, "/srv\n")):
        task = local.ended(launch)
        assert (task.exit_code, bool(task.started_ms), local.log(launch)) == (0, True, log)


def test_a_stop_is_one_sigterm_and_the_grace_outlasts_a_wrapping_shell(local, container, host):
    saver = (
        "trap 'echo term >> signals; sleep 0.5; echo saved >> signals; exit' TERM; echo up > up; sleep 600"
    )
    launch = local.start(f'sh -c "{saver}"; echo never', container=container)
    local.lines("up")
    local.stop(launch)
    task = local.ended(launch)
    assert (task.exit_code, bool(task.signalled_ms)) == (143, True)
    assert local.lines("signals") == ["term", "saved"]
    assert host.containers() == []


def test_what_outstays_the_grace_is_killed(local, container, host):
    launch = local.start(f"trap '' TERM; {SLEEPER}", container=container, grace_ms=300)
    sleeper = sleeper_of(local.runner(launch))
    local.stop(launch)
    task = local.ended(launch)
    assert (task.exit_code, is_alive(sleeper.pid), host.containers()) == (137, False, [])
    assert task.exited_ms - task.signalled_ms >= 300


@pytest.mark.parametrize("is_adopted", [False, True], ids=["its own launcher", "a later launcher"])
def test_a_killed_runners_container_is_gone_before_its_gpus_are_free(local, container, host, is_adopted):
    launch = local.start(SLEEPER, container=container)
    runner = local.runner(launch)
    sleeper = sleeper_of(runner)
    name = host.podman("ps", "--format={{.Names}}").strip()
    if is_adopted:
        kill(local.launcher())
        local.reconnect()
    kill(runner)
    assert local.ended(launch).lost
    assert (is_alive(sleeper.pid), host.containers(), Path("/var/tmp", name).exists()) == (False, [], False)


def test_a_replica_is_restarted_in_place_in_a_new_container(local, container, host):
    (local.folder / "health").touch()
    launch = local.start("exec httpd -f -p 127.0.0.1:$PORT", container=container, service=service())
    local.until(launch, lambda task: task.ready)
    first = host.containers()
    host.podman("kill", *first)
    task = local.until(launch, lambda task: task.crashes and task.ready)
    assert task.problem == "the command exited with status 137"
    (second,) = host.containers()
    assert [second] != first


def test_a_stop_during_a_pull_ends_it(local, container):
    program = local.folder / "slow-podman"
    program.write_text(
        f'#!/bin/sh\ncase "$*" in *" pull "*) echo $$ > {local.folder}/pids; exec sleep 600;; esac\nexit 1\n'
    )
    program.chmod(0o755)
    launch = local.start("true", container=replace(container, program=str(program)))
    (puller,) = local.pids()
    local.stop(launch)
    task = local.ended(launch)
    assert (bool(task.signalled_ms), task.exit_code, is_alive(puller)) == (True, None, False)


def test_what_cannot_start_says_why(local, container, host):
    folder = container.allowed[0].folder
    os.symlink("/etc", local.folder / "link")
    cases = [
        ({"image": "localhost/absent:1"}, 126, "podman cannot find or pull the image localhost/absent:1: "),
        ({"program": "/absent/podman"}, 127, "has no /absent/podman. An admin installs one"),
        ({"workdir": "/absent"}, 126, f"podman cannot start {IMAGE}: workdir "),
        ({"mounts": (Mount(f"{folder}/link", "/x", True),)}, 126, "do not let /etc, where it leads, be read"),
        ({"mounts": (Mount(f"{folder}/absent", "/x", True),)}, 126, "/absent: No such file or directory"),
        ({"allowed": (Allowance(folder, True),)}, 126, "`allowed_mounts` do not let it be written"),
        ({}, 127, f"cannot run absent: {IMAGE} lacks it"),
    ]
    for changes, exit_code, problem in cases:
        launch = local.start(("absent",), container=replace(container, **changes), service=service())
        task = local.ended(launch)
        assert problem in task.problem
        assert (task.exit_code, task.started_ms) == (exit_code, None)
    assert host.containers() == []
