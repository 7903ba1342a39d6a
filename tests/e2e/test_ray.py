"""Real Ray on the local engine, in a network that has only loopback."""

import json
import re
import subprocess

import pytest

from tests.e2e.work import until_exists
from tests.support.live_pool import BIN, LivePool
from tests.support.needs import need_root
from tests.support.ray_jobs import ray_keys, ray_processes
from tests.support.slurm.namespaces import private_namespaces
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.programs, pytest.mark.timeout(600)]

REPORT = """
import json, os, ray
ray.init()
offers = {node["NodeName"]: node["Resources"] for node in ray.nodes()}
seen = ray.remote(num_gpus=2)(lambda: [os.environ["CUDA_VISIBLE_DEVICES"], os.environ["HOME"]])
json.dump([offers, ray.get(seen.remote()), os.environ["RAY_ADDRESS"]], open("report.new", "w"))
os.rename("report.new", "report")
"""
COUNTS_SIGNALS = """
import signal, time
signal.signal(signal.SIGTERM, lambda *_: print("term"))
print("up")
time.sleep(900)
"""


@pytest.fixture(scope="module")
def module_pool(tmp_path_factory):
    need_root("to keep Ray in a network of its own")
    with private_namespaces() as namespaces, namespaces.entered():
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        with LivePool(tmp_path_factory.mktemp("pool")) as pool:
            yield pool.up()


@pytest.fixture
def ray(pool):
    with ray_keys() as (keys, files):
        yield keys, files
        pool.stop_all()
        assert (ray_processes(files), list(files.iterdir())) == ([], [])


def job(keys, name, command, **changes):
    return {"kind": "job", "name": name, "command": command, "cpus": 1, **keys, **changes}


def until_logged(pool, name, line):
    eventually(lambda: re.search(f"^({line}$|gpupool:)", pool.log(name), re.M), f"{name} to say {line}", 240)
    assert line in pool.log(name).splitlines()


def test_two_jobs_share_a_node_and_each_has_a_cluster_of_its_own(pool, ray):
    keys, files = ray
    # Its shell dies of the SIGTERM, and the program below it outstays the grace.
    stubborn = f"python {pool.write('counts.py', COUNTS_SIGNALS)}; exit"
    pool.apply(job(keys, "stubborn", stubborn, gpus=2, grace="4s"))
    pool.until("stubborn", state="running")
    command = f"echo once; python {pool.write('report.py', REPORT)} && {until_exists('done')}; exit 7"
    pool.apply(job(keys, "wide", command, nodes=2, gpus=2, memory="2GiB"))
    until_logged(pool, "stubborn", "up")
    eventually(lambda: pool.lines("report") or pool.client.show("wide").state == "failed", "the report", 240)
    assert pool.lines("report"), pool.log("wide")

    offers, (gpus, home), address = json.loads(pool.lines("report")[0])
    amounts = [
        (one["GPU"], one["CPU"], one["memory"] + one["object_store_memory"]) for one in offers.values()
    ]
    assert amounts == [(2, 1, 2 << 30)] * 2
    assert sorted(gpus.split(",")) in (["0", "1"], ["2", "3"])
    assert home == keys["env"]["HOME"]
    assert [one.stat().st_mode & 0o777 for one in files.iterdir()] == [0o700] * 3
    assert not any("dashboard.py" in " ".join(one.cmdline()) for one in ray_processes(files))
    without_its_token = keys["env"] | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "of another job"}
    status = [BIN / "ray", "status", "--address", address]
    refused = subprocess.run(status, env=without_its_token, capture_output=True, text=True, timeout=120)
    assert refused.returncode
    assert "Authentication" in refused.stderr

    pool.client.stop("stubborn")
    pool.until("stubborn", state="stopped")
    assert pool.log("stubborn") == "up\nterm\n"
    assert len(list(files.iterdir())) == 2
    pool.write("done", "")
    assert pool.until("wide", state="failed").exit_code == 7
    assert pool.log("wide").count("once") == 1


def test_a_worker_whose_ray_dies_fails_the_run_and_says_why(pool, ray):
    keys, files = ray
    pool.apply(job(keys, "bereft", "echo up; sleep 900", nodes=2))
    until_logged(pool, "bereft", "up")
    raylets = [one for one in ray_processes(files) if one.name() == "raylet"]
    next(one for one in raylets if one.environ()["GPUPOOL_NODE_RANK"] == "1").kill()
    assert pool.until("bereft", 120, state="failed").exit_code == 1
    assert re.search(r"gpupool: Ray has failed\. Its last words:.*raylet", pool.log("bereft"), re.DOTALL)


def test_rays_own_error_at_its_start_is_in_the_log(pool, ray):
    keys, _ = ray
    env = keys["env"] | {"RAY_OVERRIDE_RESOURCES": "{"}
    pool.apply(job(keys, "broken", "echo never", nodes=2, env=env))
    assert pool.until("broken", 240, state="failed").exit_code == 1
    assert re.search(r"gpupool: Ray did not start\..*JSONDecodeError", pool.log("broken"), re.DOTALL)


def test_a_stop_while_a_node_is_still_in_its_setup_takes_no_grace(pool, ray):
    keys, _ = ray
    setup = f"{keys['setup']}; echo set; [ $GPUPOOL_NODE_RANK = 0 ] || sleep 900"
    pool.apply(job(keys, "early", "echo never", nodes=2, setup=setup, grace="10m"))
    eventually(lambda: any("-I" in one.cmdline() and "-c" in one.cmdline() for one in pool.processes()))
    eventually(lambda: pool.log("early") == "set\nset\n")
    pool.stop_all()
    assert pool.log("early") == "set\nset\n"


def test_a_job_without_ray_is_told_so(pool):
    done = pool.gpupool("run", "--ray", "--env", "PATH=/nowhere", "--", "/bin/true", status=127)
    assert done.stdout.startswith("gpupool: cannot start Ray: no `ray` on PATH (/nowhere). Install it")


def test_a_missing_command_reads_as_without_ray(pool, ray):
    pool.apply(job(ray[0], "typo", ["absent"], gpus=0, cpus=None))
    assert pool.until("typo", 240, state="failed").exit_code == 127
    assert pool.log("typo").startswith(f"gpupool: cannot run absent: no such program on PATH ({BIN}:")
