"""Endpoints behind the real gateway."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.work import Caller, endpoint, hold
from tests.support.live_pool import is_alive
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_it_scales_with_concurrency_and_gives_gpus_back(pool):
    scaling = {"replicas": {"min": 1, "max": 3}, "target_concurrency": 2, "scale_down_after": "200ms"}
    pool.apply(endpoint("elastic", priority="serving", gpus=2, **scaling))
    assert pool.json("wait", "elastic")["ready_replicas"] == 1
    hold(pool, "training", gpus=4)
    caller = Caller(pool, "elastic")
    with ThreadPoolExecutor(8) as threads:
        try:
            calls = [threads.submit(caller.answer, "/hold?calm") for _ in range(3)]
            pool.until("elastic", load=3, replicas=2, ready_replicas=2)
            assert pool.client.show("training").state == "running"
            calls += [threads.submit(caller.answer, "/hold?calm") for _ in range(5)]
            pool.until("elastic", load=8, replicas=3, ready_replicas=3)
            pool.until("training", state="waiting", evictions=1)
        finally:
            pool.write("calm", "")
    assert all(call.result()["pid"] for call in calls)
    pool.until("elastic", state="ready", ready_replicas=1, gpus=2)
    pool.until("training", state="running", restarts=1)


def test_it_scales_from_and_to_zero(pool):
    pool.apply(endpoint("sleepy", replicas={"min": 0, "max": 1}, scale_down_after="200ms"))
    caller = Caller(pool, "sleepy")
    assert pool.until("sleepy", state="idle").runs == []
    for _ in range(2):
        pid = caller.answer()["pid"]
        pool.until("sleepy", state="idle", gpus=0)
        assert not is_alive(pid)


def test_an_update_loses_no_request_and_a_failed_one_leaves_the_old_serving(pool):
    first = endpoint("updated", env={"VERSION": "1"}, settle_time=0)
    assert pool.apply(first) == "endpoint updated created\n"
    assert pool.apply(first) == "endpoint updated unchanged\n"
    caller = Caller(pool, "updated")
    old = caller.answer()

    pool.apply(first | {"command": "echo broken; exit 3"})
    pool.until("updated", state="ready", reason_code="rolled_back")
    assert caller.answer() == old

    with ThreadPoolExecutor(1) as threads:
        try:
            open_call = threads.submit(caller.answer, "/hold?finish")
            pool.until("updated", load=1)
            assert pool.apply(first | {"env": {"VERSION": "2"}}) == "endpoint updated updated\n"
            eventually(lambda: caller.answer()["version"] == "2", "the new version")
        finally:
            pool.write("finish", "")
    assert open_call.result() == old
    pool.until("updated", state="ready", gpus=1)
    assert not is_alive(old["pid"])
    assert "[replica 2] broken\n" in pool.gpupool("logs", "updated").stdout


def test_a_crashed_replica_restarts(pool):
    pool.apply(endpoint("fragile"))
    caller = Caller(pool, "fragile")
    os.kill(crashed := caller.answer()["pid"], signal.SIGKILL)
    assert caller.answer()["pid"] != crashed
    shown = pool.until("fragile", state="ready", restarts=1)
    assert "crashed" in [event.kind for event in pool.client.events(workload_id=shown.id)]


def test_a_key_opens_one_endpoint_until_it_is_revoked(pool):
    pool.apply(endpoint("guarded"))
    pool.apply(endpoint("other", replicas={"min": 0}))
    kept, revoked, misdirected = Caller(pool, "guarded"), Caller(pool, "guarded"), Caller(pool, "other")
    misdirected.url = kept.url
    assert [caller.get().status_code for caller in (kept, revoked, misdirected)] == [200, 200, 404]
    _, key = [one for one in pool.json("key", "list") if one["endpoint"] == "guarded"]
    assert key["id"] in pool.gpupool("key", "list").stdout
    assert pool.gpupool("key", "revoke", key["id"]).stdout == ""
    assert [caller.get().status_code for caller in (revoked, kept)] == [401, 200]

    pid = kept.answer()["pid"]
    pool.gpupool("stop", "guarded")
    pool.until("guarded", state="stopped")
    assert (kept.get().status_code, is_alive(pid)) == (404, False)
    assert "Did you mean 'other'?" in pool.gpupool("key", "create", "--endpoint", "ohter", status=2).stderr
