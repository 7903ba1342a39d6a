"""A pool that runs is backed up, and later comes back from that on PostgreSQL."""

import pytest

from tests.support.live_pool import LivePool, is_alive
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


def test_work_of_the_backup_goes_on_and_later_work_is_stopped(postgres, tmp_path):
    with LivePool(tmp_path) as pool:
        client = pool.up(gpus="1x2").client

        def submit(name, **more):
            command = f"echo $$ $TOKEN >>{name}; exec sleep 600"
            client.submit({"name": name, "workdir": str(tmp_path), "command": command, **more})

        client.set_secret("TOKEN", "opened")
        for name in ("stays", "ends"):
            submit(name)
            pool.until(name, state="running")
        submit("waits", secrets=["TOKEN"])
        pool.gpupool("backup", "pool.backup")

        # The record will know nothing of this: "waits" runs, under the id that its next run would get.
        client.stop("ends")
        eventually(lambda: pool.lines("waits"), "the job that waited to start")
        submit("later", gpus=0)
        eventually(lambda: pool.lines("later"), "the later job to start")
        assert "is running" in pool.gpupool("restore", "pool.backup", "--replace", status=2).stderr
        pool.gpupool("down")

        moved = pool.gpupool(
            "restore", "pool.backup", "--replace", env={"GPUPOOL_DATABASE": postgres.new_database()}
        )
        assert "3 unfinished workloads" in moved.stderr
        assert "stopped 2 runs that began later" in pool.gpupool("up", "--detach").stderr
        assert not (pool.home / "control" / "pool.db").exists()
        assert client.status().database == "postgresql"
        assert [is_alive(pool.lines(name)[0].split()[0]) for name in ("stays", "waits", "later")] == [1, 0, 0]
        assert {one.name for one in client.workloads(ended=9)} == {"stays", "ends", "waits"}
        client.stop("ends")
        eventually(lambda: len(pool.lines("waits")) == 2, "the job that waited to start again")
        assert pool.lines("waits")[1].endswith(" opened")
        assert (len(pool.lines("stays")), client.verify().passed) == (1, True)
        assert client.usage().gpu_hours["unknown"] > 0
