"""Real control planes on one database. Nothing here is timed: the soak measures takeovers."""

import json
import os
import signal
from contextlib import suppress

import psutil
import pytest

from gpupool.domain.errors import PoolError, Unavailable
from tests.store.relay import Relay
from tests.support.live_pool import FREE_PORTS, LivePool, is_alive
from tests.support.postgresql import PASSWORD
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


def stand_by(pool, *options):
    answer = json.loads(pool.gpupool("up", "--detach", "--json", *options).stdout)
    assert answer["standby"]
    return answer["pid"]


def await_control_plane(pool, pid):
    def is_in_charge():
        with suppress(PoolError):
            status = pool.client.status()
            return status.pid == pid and not any("database" in one for one in status.warnings)

    eventually(is_in_charge, f"{pid} to be the control plane", timeout_s=60)


def assert_password_is_nowhere(pool):
    for process in pool.processes():
        with suppress(psutil.NoSuchProcess):
            assert PASSWORD not in str([process.cmdline(), process.environ()]), process.cmdline()
    files = (path for path in pool.home.rglob("*") if path.is_file())
    assert [path.name for path in files if PASSWORD.encode() in path.read_bytes()] == ["settings.json"]
    assert (pool.home / "settings.json").stat().st_mode & 0o777 == 0o600
    assert PASSWORD not in repr(pool.client.status())


def test_a_pool_outlives_a_cut_a_hang_a_kill_and_its_server(postgres, tmp_path):
    url = postgres.new_database()
    with Relay(postgres) as relay, LivePool(tmp_path) as pool:
        pool.gpupool("up", "-d", "--virtual-gpus", "1x2", *FREE_PORTS, "--database", relay.before(url))
        first = pool.client.status().pid
        job = {"name": "long", "workdir": str(tmp_path), "command": "echo began >>starts; sleep 600"}
        pool.client.submit(job)
        pool.until("long", state="running")
        stale_policy = pool.write("pool.yaml", "{kind: pool, name: stale}")
        second = stand_by(pool, f"--database={url}", "-f", stale_policy)
        assert_password_is_nowhere(pool)
        assert pool.client.status().pid == first

        relay.is_cut = True
        await_control_plane(pool, second)
        assert not is_alive(first)
        assert pool.client.status().name != "stale"

        third = stand_by(pool)
        os.kill(second, signal.SIGSTOP)
        await_control_plane(pool, third)
        assert not is_alive(second)

        fourth = stand_by(pool)
        pool.kill_control_plane()
        await_control_plane(pool, fourth)

        postgres.stop()
        try:
            with pytest.raises(Unavailable, match=r"the database postgresql://pool@.* nothing was changed"):
                pool.client.submit(job | {"name": "refused"})
        finally:
            postgres.start()
        await_control_plane(pool, fourth)
        pool.client.submit(job | {"name": "later", "command": "true"})
        pool.until("later", state="succeeded")

        assert [(one.name, one.restarts) for one in pool.client.workloads()] == [("long", 0)]
        assert (pool.lines("starts"), pool.client.verify().passed) == (["began"], True)
        assert [one.message for one in pool.client.events()].count("a standby took over") == 3
        assert not (pool.home / "control" / "pool.db").exists()
        assert_password_is_nowhere(pool)

        fifth = stand_by(pool)
        pool.gpupool("down", "--stop-work")
        eventually(lambda: not is_alive(fifth), "the standby to leave")
        assert pool.gpupool("status", status=1).stderr.startswith("error: no pool is running")
        # Leaving the pool would start it once more.
        (pool.home / "control" / "pool-id").unlink()
