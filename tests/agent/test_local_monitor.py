"""The monitor of a pool on one machine, through the real command."""

import os
from contextlib import suppress

import psutil
import pytest

from gpupool.agent.telemetry import buffer
from gpupool.agent.telemetry.plan import MonitorFolder
from gpupool.home import Home
from tests.support.live_pool import FREE_PORTS, LivePool, is_alive
from tests.support.nvml_stub import NvmlStub, StubGpu
from tests.support.unix_users import SERVICE_USER, UIDS, unix_users
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

UP = ("up", "--detach", *FREE_PORTS)
GPUS = [StubGpu(f"GPU-{n}", n + 1, n) for n in range(2)]
WAITS = "echo $$ > job.pid; until [ -e done ]; do sleep 0.1; done"
POLICY = "kind: pool\nusers: {trainer: {unix_user: bob}}\n"


def helpers(pool, name):
    found = []
    for process in pool.processes():
        with suppress(psutil.NoSuchProcess):
            if f"gpupool.agent.telemetry.{name}" in process.cmdline():
                found.append(process)
    return found


def waiting(pool):
    folder = MonitorFolder(Home(pool.home).readings).buffer
    return [reading for path in sorted(folder.iterdir()) for reading in buffer.read(path)]


def test_in_a_shared_pool_it_ties_processes_to_runs_and_lives_as_long_as_they_do():
    with unix_users() as world:
        (folder := world.scratch / "pool").mkdir()
        folder.chmod(0o777)
        stub = NvmlStub(folder)
        with LivePool(folder, world.prefix(cwd=folder)) as pool:
            pool.env |= stub.environment(GPUS)
            pool.gpupool(*UP, "--shared", "-f", pool.write("pool.yaml", POLICY))
            token = {"GPUPOOL_TOKEN": pool.client.create_token(user="trainer").secret}
            pool.gpupool("run", "--detach", "--name", "job", "--", "sh", "-c", WAITS, env=token)
            pid = int(eventually(lambda: pool.lines("job.pid"), "the job")[0])
            runs = [path.stem for path in (pool.home / "launcher" / "spool").glob("*.record")]
            [killed] = eventually(lambda: helpers(pool, "monitor"), "a monitor")
            killed.kill()
            [monitor] = eventually(lambda: set(helpers(pool, "monitor")) - {killed}, "another monitor")
            [probe] = eventually(lambda: [one for one in helpers(pool, "probe") if one.ppid() == monitor.pid])
            assert {*monitor.uids(), *probe.uids()} == {UIDS[SERVICE_USER]}

            pool.kill_control_plane()
            stub.change("GPU-0", utilization=60, processes={pid: 10, os.getpid(): 5})
            [seen, *_] = eventually(
                lambda: [one for one in waiting(pool) if one.gpus and one.gpus[0].processes]
            )
            own, stranger = seen.gpus[0].processes
            assert (own.is_traced, [own.run_id], own.unix_user, own.name) == (True, runs, "bob", "sh")
            assert stranger.run_id is None

            pool.gpupool("up", "--detach")
            eventually(lambda: seen.start_ms not in [one.start_ms for one in waiting(pool)], "the delivery")
            pool.gpupool("down")
            assert (helpers(pool, "monitor"), helpers(pool, "probe")) == ([monitor], [probe])
            (folder / "done").touch()
            pool.wait_for_no_process()


def test_the_exporter_is_remembered_and_no_monitor_outlives_an_idle_pool(tmp_path, exporter_server):
    exporter_server.page = b'DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="GPU-0"} 5\n'
    with LivePool(tmp_path) as pool:
        pool.env |= NvmlStub(tmp_path).environment(GPUS)
        assert "such as http" in pool.gpupool(*UP, "--dcgm-exporter", "ftp://x", status=2).stderr
        pool.gpupool(*UP, "--dcgm-exporter", exporter_server.url)
        eventually(lambda: exporter_server.paths, "a scrape")
        [monitor] = helpers(pool, "monitor")
        pool.gpupool("down")
        assert not is_alive(monitor.pid)

        exporter_server.paths.clear()
        pool.gpupool("up", "--detach")
        pool.submit("job", WAITS)
        eventually(lambda: exporter_server.paths and pool.lines("job.pid"), "another scrape")
        pool.gpupool("down")
        pool.gpupool("up", "--detach", "--dcgm-exporter", "off")
        eventually(lambda: reads_nvml(pool), "a monitor for NVML")
        pool.kill_control_plane()
        eventually(lambda: any(one.source == "nvml" and one.gpus for one in waiting(pool)), "its readings")


def reads_nvml(pool):
    return ['exporter_url":null' in str(one.cmdline()) for one in helpers(pool, "monitor")] == [True]


def test_virtual_gpus_have_no_monitor(tmp_path):
    with LivePool(tmp_path) as pool:
        refused = pool.gpupool(*UP, "--virtual-gpus", "1x1", "--dcgm-exporter", "127.0.0.1:9", status=2)
        assert "virtual GPUs have no readings" in refused.stderr
        pool.up()
        assert (helpers(pool, "monitor"), Home(pool.home).readings.exists()) == ([], False)
