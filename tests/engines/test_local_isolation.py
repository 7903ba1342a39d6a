"""Device cgroups, against stand-in device files that have NVIDIA's numbers."""

import os
import stat
import sys
from pathlib import Path

import pytest

from gpupool.domain.node import Node
from gpupool.engines.local.inventory import GpuDevice, Machine
from gpupool.engines.local.launcher.cgroups import find_hierarchy
from tests.engines.bench import LocalBench, is_alive, kill
from tests.support.needs import missing, need_root

pytestmark = pytest.mark.slow

# Minors that no real GPU has, in another order than the GPUs.
MINORS = (202, 200, 201)
LIST_ALLOWED = """
import glob, os
open(os.devnull).close()
allowed = []
for name in sorted(glob.glob("nvidia*")):
    try:
        open(name).close()
    except OSError as error:
        if error.errno == 1:  # EPERM is the cgroup's answer; a missing driver gives another
            continue
    allowed.append(name)
print(*allowed, "visible=" + os.environ["CUDA_VISIBLE_DEVICES"])
"""


@pytest.fixture
def confined(tmp_path):
    need_root("for device cgroups")
    if not find_hierarchy():
        missing("needs a writable cgroup v2 hierarchy")
    if os.statvfs(tmp_path).f_flag & os.ST_NODEV:
        missing("needs a temporary folder that allows device files")
    for minor in (*MINORS, 255):
        os.mknod(tmp_path / f"nvidia{minor}", stat.S_IFCHR | 0o600, os.makedev(195, minor))
    node = Node("box", "h100", ("GPU-a", "GPU-b", "GPU-c"), 4000, 4096)
    devices = tuple(GpuDevice(str(index), minor) for index, minor in enumerate(MINORS))
    bench = LocalBench(tmp_path, Machine((node,), {"box": devices}))
    yield bench
    bench.clean_up()


def test_virtual_gpus_are_advisory(local):
    assert local.engine.info.isolation == "advisory"


def test_a_task_can_open_only_its_own_gpus(confined):
    assert confined.engine.info.isolation == "enforced"
    cases = {(0, 2): "nvidia201 nvidia202 nvidia255 visible=0,1\n", (): "nvidia255 visible=\n"}
    for gpus, expected in cases.items():
        launch = confined.start((sys.executable, "-S", "-c", LIST_ALLOWED), gpus=gpus)
        confined.ended(launch)
        assert confined.log(launch) == expected


def test_a_cgroup_catches_what_hides_from_every_other_search_and_is_removed(confined):
    launch = confined.start('(setsid env -i sh -c "echo \\$\\$ > pids; exec sleep 600" &); sleep 600')
    (hidden,) = confined.pids()
    cgroup = Path(find_hierarchy() + Path(f"/proc/{hidden}/cgroup").read_text().split("0::")[1].strip())
    assert cgroup.name.startswith("gpupool-")
    runner = confined.runner(launch)
    kill(confined.launcher())
    kill(runner)
    assert confined.ended(launch).lost
    assert not is_alive(hidden)
    assert not cgroup.exists()
