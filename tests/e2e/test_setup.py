"""`setup`, in jobs, replicas and images."""

import json

import pytest

from tests.e2e.work import Caller, endpoint
from tests.support.live_pool import LivePool
from tests.support.podman import IMAGE, podman_host
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_it_runs_on_each_node_in_each_run_and_its_failure_is_the_runs(pool):
    setup = "echo $GPUPOOL_RESTARTS.$GPUPOOL_NODE_RANK >> setups; export SAID=hello"
    command = "until [ $(grep -c ^$GPUPOOL_RESTARTS setups) = 2 ]; do sleep 0.05; done; echo $SAID"
    spec = {"kind": "job", "name": "twice", "nodes": 2, "retries": 1, "setup": setup}
    pool.apply(spec | {"command": f"{command}; [ $GPUPOOL_RESTARTS = 1 ]"})
    pool.until("twice", state="succeeded")
    assert sorted(pool.lines("setups")) == ["0.0", "0.1", "1.0", "1.1"]
    assert pool.log("twice").endswith("hello\nhello\n")

    done = pool.gpupool("run", "--setup", "echo before; exit 5", "--", "echo", "never", status=5)
    assert done.stdout == "before\ngpupool: the setup failed with status 5\n"


def test_a_stop_ends_it_within_the_grace_and_reaches_the_command_once(pool):
    pool.submit("slow", "echo never", setup="echo installing; sleep 900", grace="10m")
    counting = (
        "trap 'echo term; stopped=yes' TERM; echo up; until [ $stopped ]; do sleep 0.05; done; sleep 0.6"
    )
    pool.submit("counts", counting, setup="true", grace="10m")
    eventually(lambda: pool.log("slow") and pool.log("counts"))
    pool.stop_all()
    assert pool.log("slow") == "installing\n"
    assert pool.log("counts").split().count("term") == 1


def test_a_replica_has_it_and_a_change_replaces_the_replica(pool):
    for version in ("one", "two"):
        pool.apply(endpoint("chat", setup=f"echo {version} >> versions", settle_time="0s"))
        eventually(lambda version=version: version in pool.lines("versions"), "a new replica")
        pool.until("chat", state="ready")
    assert Caller(pool, "chat").get().is_success
    assert pool.lines("versions") == ["one", "two"]


def test_it_runs_in_the_image_where_an_arrays_variables_arrive_too(tmp_path):
    with podman_host() as host, LivePool(tmp_path) as pool:
        host.build_image()
        pool.up(json.dumps({"kind": "pool", "containers": {"runtime": "podman", "program": host.program}}))
        command = "echo $FROM $PWD $GPUPOOL_ARRAY_ID $GPUPOOL_ARRAY_INDEX $GPUPOOL_ARRAY_SIZE"
        spec = {"kind": "job", "name": "batch", "image": IMAGE, "array": "4-4", "command": command}
        pool.apply(spec | {"setup": "export FROM=$PWD; cd /etc"})
        array = pool.until("batch", timeout_s=60, state="succeeded")
        assert pool.log("batch+4") == f"/srv /etc {array.id} 4 1\n"
