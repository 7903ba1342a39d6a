"""The runtimes that the suite cannot run: enroot through a stand-in, the others by what they are told."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from gpupool.client.streams import follow
from gpupool.domain.container import Allowance, Container, Mount
from gpupool.domain.wire.visit import Wanted
from gpupool.engines.local.inventory import GpuDevice, virtual_nodes
from gpupool.engines.local.start_request import container_spec
from gpupool.runner.command import CannotStart
from gpupool.runner.containers.choice import choose
from tests.engines.bench import LocalBench
from tests.support.needs import need_root
from tests.support.podman import root_file_system

pytestmark = pytest.mark.slow

# As enroot writes it for an imported image.
RC = 'cd /srv\nif [ -s /etc/rc.local ]; then . /etc/rc.local; fi\nexec echo entered "$TOKEN" "$@"\n'
SECRETS = {"TOKEN": "it's $(hush)\nhush"}


def container_in(folder, image, runtime, program):
    folder = str(folder.resolve())
    mounts, allowed = (Mount(folder, "/work", True),), (Allowance(folder, False),)
    return Container(image, mounts, allowed, runtime=runtime, program=str(program))


@pytest.fixture
def enroot(tmp_path):
    need_root("for the stand-in to mount folders")
    root = root_file_system(tmp_path / "root")
    (root / "etc" / "rc").write_text(RC)
    (root / "etc" / "fstab").write_text("/etc /hosts-etc none bind,ro\n")
    subprocess.run(["tar", "-C", root, "-cf", tmp_path / "image.tar", "."], check=True)
    program = shutil.copy(Path(__file__).with_name("enroot_stand_in.sh"), tmp_path)
    return container_in(tmp_path, "example.com/team/trial:1", "enroot", program)


@pytest.fixture
def told(tmp_path):
    """Gives the arguments and the variables with which a runtime is asked to run `true` on two real GPUs."""
    program = tmp_path / "recorder"
    program.write_text(
        '#!/bin/sh\necho "$*" >> "$0.calls"; env >> "$0.env"; cat /dev/stdin >> "$0.env" || :\n'
    )
    program.chmod(0o755)
    machine = virtual_nodes("1x4")
    gpus = tuple(GpuDevice(str(n), uuid=f"GPU-{n}") for n in range(4))
    bench = LocalBench(tmp_path, replace(machine, devices={machine.nodes[0].name: gpus}))

    def run(runtime):
        container = container_in(tmp_path, "example.com#trial:1", runtime, program)
        launch = bench.start(("true",), gpus=(1, 3), container=container, secrets={"TOKEN": "hush"})
        assert bench.ended(launch).exit_code == 0
        calls = (tmp_path / "recorder.calls").read_text()
        assert "hush" not in calls
        (call,) = (line for line in calls.splitlines() if line.endswith(" true"))
        return call.split(), set(bench.lines("recorder.env"))

    yield run
    bench.clean_up()


def test_a_visit_enters_a_container_that_has_no_exec_of_its_own(local, enroot):
    launch = local.start(
        "echo up; sleep 600", container=enroot, secrets=SECRETS, env={"LD_PRELOAD": "/image.so"}
    )
    local.until(launch, lambda _: "up\n" in local.log(launch))
    said, wanted = (
        [],
        Wanted(("sh", "-c", 'echo "$TOKEN $LD_PRELOAD"; pwd; ls /work/root/etc/rc /usr; exit 4')),
    )
    with local.engine.visit(local.source(launch), wanted) as stream:
        assert follow(stream, lambda _, data: said.append(data)) == 4
    assert set(b"".join(said).decode().splitlines()) == {
        *f"{SECRETS['TOKEN']} /image.so".splitlines(),
        *("/srv", "/work/root/etc/rc", "ls: /usr: No such file or directory"),
    }


def test_enroot_imports_starts_stops_and_removes(local, enroot):
    script = """trap 'exit 5' TERM; echo "$TOKEN"; pwd; ls -d /work/root /hosts-etc; touch /work/new
        echo up; sleep 600 & wait"""
    launch = local.start(script, container=enroot, secrets=SECRETS)
    local.until(launch, lambda _: "\nup\n" in local.log(launch))
    local.stop(launch)
    assert local.ended(launch).exit_code == 5
    assert set(local.log(launch).splitlines()) == {
        *SECRETS["TOKEN"].splitlines(),
        *("/srv", "/work/root", "ls: /hosts-etc: No such file or directory"),
        *("touch: /work/new: Read-only file system", "up"),
    }
    calls = local.lines("calls")
    assert [call.split()[0] for call in calls] == ["import", "create", "start", "remove"]
    assert calls[0].endswith(" docker://example.com#team/trial:1")
    assert "hush" not in "".join(calls)
    assert not list(local.folder.glob("gpupool-container-*"))


def test_enroot_runs_the_entrypoint_of_an_image_file_but_no_folder(local, enroot):
    launch = local.start((), container=replace(enroot, image=f"{local.folder}/image.tar"), secrets=SECRETS)
    assert (local.ended(launch).exit_code, local.log(launch)) == (0, f"entered {SECRETS['TOKEN']}\n")
    launch = local.start((), container=replace(enroot, image=f"{local.folder}/root"))
    assert "/root is not a file" in local.ended(launch).problem


def test_docker_is_told_its_gpus_by_uuid(told):
    arguments, variables = told("docker")
    assert {'--gpus="device=GPU-1,GPU-3"', "--network=host", "example.com/trial:1"} <= set(arguments)
    assert {"CUDA_VISIBLE_DEVICES=0,1", "NVIDIA_VISIBLE_DEVICES=GPU-1,GPU-3", "TOKEN=hush"} <= variables


def test_apptainer_keeps_the_hosts_numbers_for_its_gpus(told):
    arguments, variables = told("apptainer")
    assert {"--nv", "--containall", "--no-eval", "docker://example.com/trial:1"} <= set(arguments)
    assert {"APPTAINERENV_CUDA_VISIBLE_DEVICES=1,3", "APPTAINERENV_TOKEN=hush"} <= variables
    assert "TOKEN=hush" not in variables


def test_a_node_of_a_shared_pool_refuses_docker():
    with pytest.raises(CannotStart, match="docker is only for single-user pools"):
        choose(container_spec(Container("trial", runtime="docker", program="/bin/true")))
