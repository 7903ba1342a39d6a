"""The state folder on a small file system of its own, which only this test's processes see."""

import errno
import re
import subprocess

import pytest

from gpupool.domain.errors import Unavailable
from tests.store.records import execute
from tests.support.live_pool import LivePool
from tests.support.needs import need_root
from tests.support.slurm.namespaces import private_namespaces
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


@pytest.fixture
def pool(tmp_path):
    need_root("to mount a file system")
    with private_namespaces() as namespaces, namespaces.entered(), LivePool(tmp_path) as made:
        made.home.mkdir()
        subprocess.run(
            ["mount", "--no-mtab", "-t", "tmpfs", "-o", "size=16m", "small", made.home], check=True
        )
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        try:
            yield made.up(gpus="1x2")
        finally:
            (made.home / "ballast").unlink(missing_ok=True)


def fill(pool):
    with (
        pytest.raises(OSError, match=str(errno.ENOSPC)),
        (pool.home / "ballast").open("ab", buffering=0) as file,
    ):
        any(not file.write(bytes(4096)) for _ in range(10**5))


def test_a_full_disk_refuses_clearly_loses_nothing_and_passes(pool):
    def submit(name, command="true"):
        pool.client.submit(
            {"name": name, "workdir": str(pool.folder), "command": f"echo {name} >>ran; {command}"}
        )

    submit("long", "until [ -e end ]; do echo a line; sleep 0.2; done")
    submit("ends", "until [ -e full ]; do sleep 0.1; done; touch ended")
    eventually(lambda: len(pool.lines("ran")) == 2, "both jobs to start")
    pool.until("ends", state="running")
    submit("waits")
    fill(pool)

    with pytest.raises(Unavailable, match=r"pool\.db failed, and nothing was changed: .*full\. Make room"):
        submit("refused")
    (pool.folder / "full").touch()
    eventually((pool.folder / "ended").exists, "a job to end")
    eventually(lambda: "Make room" in str(pool.client.status().warnings), "status to say so")
    assert pool.client.show("long").state == "running"
    assert "disk is full" in pool.gpupool("backup", pool.home / "backup", status=1).stderr
    pool.gpupool("backup", "elsewhere")

    (pool.home / "ballast").unlink()
    pool.until("waits", state="succeeded")
    eventually(lambda: not pool.client.status().warnings, "the warning to end")

    fill(pool)
    (pool.folder / "end").touch()
    eventually(lambda: "Make room" in str(pool.client.status().warnings), "the last job to end")
    pool.kill_control_plane()
    fill(pool)
    assert re.search("disk is full|No space left", pool.gpupool("up", "--detach", status=1).stderr)
    (pool.home / "ballast").unlink()
    pool.gpupool("up", "--detach")
    for name in ("long", "ends", "waits"):
        assert pool.until(name, state="succeeded").restarts == 0
    assert sorted(pool.lines("ran")) == ["ends", "long", "waits"]
    assert pool.client.verify().passed
    assert execute(pool.home / "control" / "pool.db", "PRAGMA integrity_check") == [("ok",)]
