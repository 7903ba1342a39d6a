"""Under steady streaming load, whatever happens to an endpoint, its callers do not notice."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.e2e.streaming import Load, Stream, chat_endpoint, stream
from tests.e2e.work import Caller, hold
from tests.support.live_pool import is_alive
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

POLICY = """
kind: pool
teams: {product: {projects: [default], max_priority: serving}, research: {projects: [llm]}}
guarantees: {prod: {gpus: 4, block: 2}}
"""
GUARANTEED = {"guarantee": "prod", "gpus": 2}


def versions(streams):
    return {one.version for one in streams}


def test_a_burst_spills_and_evicts_and_the_way_down_cuts_no_stream(pool):
    scaling = {"replicas": {"min": 1, "max": 4}, "target_concurrency": 3, "scale_down_after": "500ms"}
    pool.apply(chat_endpoint(**GUARANTEED, **scaling))
    hold(pool, "training", gpus=2, nodes=2)
    with Load(pool, callers=2) as load:
        load.set_callers(12)
        pool.until("chat", ready_replicas=4)
        assert pool.client.show("training").reason_code == "capacity"
        eventually(lambda: len({one.pid for one in load.go_on()}) == 4, "all replicas to get requests")
        load.set_callers(2)
        pool.until("training", state="running", evictions=1)
        shown = pool.until("chat", replicas=1, gpus=2)
        load.go_on()
    assert load.failures == []
    assert [run.standing for run in shown.runs if run.standing] == ["guaranteed"]


@pytest.mark.parametrize(
    ("replicas", "broken", "cause", "logged"),
    [
        (1, ["/no/such/server"], "cannot run /no/such/server", "gpupool: cannot run"),
        (2, "echo no such model; exit 3", "the command exited with status 3", "no such model"),
    ],
    ids=["one replica, and a typo", "two, and a crash"],
)
def test_updates_on_a_full_pool_fail_no_request_whether_or_not_they_work(
    pool, replicas, broken, cause, logged
):
    first = chat_endpoint(gpus=2 // replicas, replicas=replicas, env={"VERSION": "1"})
    hold(pool, "training", gpus=2, priority="high")
    pool.apply(first)
    pool.until("chat", state="ready")
    # Its team has used less, so it is first in line.
    pool.submit("queued", "sleep 600", gpus=1, project="llm")
    with Load(pool) as load:
        pool.apply(first | {"command": broken})
        failed = pool.gpupool("wait", "chat", status=1).stderr
        assert re.search(rf"crashed \d times: {cause}.*\nThe last lines of replica \d:\n  {logged}", failed)
        assert versions(load.go_on()) == {"1"}

        pool.apply(first | {"env": {"VERSION": "2"}})
        pool.gpupool("wait", "chat")
        assert versions(load.go_on()) == {"2"}
    assert load.failures == []
    assert pool.client.show("queued").runs == []


def test_a_version_that_passes_its_probe_and_fails_requests_is_undone_and_restart_and_rollback_roll(pool):
    first = chat_endpoint(**GUARANTEED, env={"VERSION": "1"})
    pool.apply(first)
    with Load(pool) as load:
        pool.apply(first | {"env": {"FAULT": "errors"}})
        assert "failed requests that other replicas answered" in pool.gpupool("wait", "chat", status=1).stderr
        pool.apply(first | {"env": {"VERSION": "2"}})
        pool.until("chat", state="ready")
        for command, version in (("rollback", "1"), ("restart", "1")):
            before = load.go_on()[-1].pid
            pool.gpupool(command, "chat")
            pool.gpupool("wait", "chat")
            assert versions(load.go_on()) == {version}
            eventually(lambda before=before: not is_alive(before), "the old replica to end")
    assert load.failures == []


def test_killing_a_replica_cuts_only_the_streams_that_had_begun_on_it(pool):
    pool.apply(chat_endpoint(replicas=2))
    pool.until("chat", state="ready")
    with Load(pool, callers=8) as load:
        victim = load.go_on()[0].pid
        os.kill(victim, signal.SIGKILL)
        eventually(lambda: len({one.pid for one in load.go_on()} - {victim}) == 2, "its successor to serve")
    assert 0 < len(load.failures) <= 8
    assert {one.pid for one in load.failures} == {victim}


def test_scaling_down_and_eviction_wait_for_open_streams(pool):
    spec = chat_endpoint(gpus=2, replicas=2)
    pool.apply(spec)
    pool.until("chat", state="ready")
    url, key = pool.client.status().gateway_url, pool.client.create_key("chat").secret
    streams = [Stream(), Stream()]
    with ThreadPoolExecutor() as threads:
        for one in streams:
            threads.submit(stream, url, key, tokens=200, into=one)
        eventually(lambda: len({one.pid for one in streams} - {None}) == 2, "a stream on each replica")
        pool.client.apply(spec | {"replicas": 1})
        pool.client.submit({"name": "urgent", "command": "true", "priority": "high", "gpus": 2, "nodes": 2})
        assert [run.state for run in pool.client.show("chat").runs] == ["stopping", "stopping"]
    assert [one.failure for one in streams] == [None, None]
    pool.until("urgent", state="succeeded")


def test_a_request_at_any_moment_of_a_scale_down_to_zero_is_served_and_refusals_wake_nothing(pool):
    slow_to_leave = ["sh", "-c", 'trap "sleep 0.3" TERM; "$@" & wait', "sh", *chat_endpoint()["command"]]
    pool.apply(chat_endpoint(command=slow_to_leave, replicas={"min": 0, "max": 1}, scale_down_after="100ms"))
    url, key = pool.client.status().gateway_url, pool.client.create_key("chat").secret
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, trust_env=False) as client:
        assert [client.get(path).status_code for path in ("/healthz", "/v1/models")] == [200, 200]
        assert client.post("/v1/completions", content="{").status_code == 400
    assert [stream(url, "wrong").failure[:3], stream(url, key, "other").failure[:3]] == ["401", "404"]
    time.sleep(0.5)
    assert pool.client.show("chat").runs == []

    streams = []
    for pause_s in (0, 0.2, 0.3, 0.4, 0.45, 0.5, 0.55, 0.6, 0.75, 1):
        time.sleep(pause_s)
        streams.append(stream(url, key, tokens=1))
    assert [one.failure for one in streams] == [None] * 10
    assert 1 < len({one.pid for one in streams}) < 10


def test_a_replica_refuses_whoever_bypasses_the_gateway_and_has_its_own_gpus(pool):
    pool.apply(chat_endpoint(gpus=2))
    caller = Caller(pool, "chat")
    replica = caller.answer("/health")
    assert len(replica["gpus"].split(",")) == 2
    caller.url = f"http://127.0.0.1:{replica['port']}"
    assert caller.get("/health").status_code == 401


def test_a_replica_that_keeps_crashing_backs_off_and_shows_its_last_lines(pool):
    pool.apply(chat_endpoint(command=r"date +%s.%N >> starts; printf '\033[2Jout of memory\n'; exit 1"))
    assert "is being restarted" in pool.gpupool("wait", "chat", "--timeout", "3500ms", status=1).stderr
    eventually(lambda: len(pool.lines("starts")) >= 4, "four starts")
    first, second, third, fourth = map(float, pool.lines("starts")[:4])
    assert (second - first > 0.25, third - second > 0.5, fourth - third > 1) == (True, True, True)
    page = pool.gpupool("show", "chat").stdout
    assert "degraded" in page
    assert "The last lines of replica 1:\n  \\x1b[2Jout of memory\n" in page


def test_stopping_a_guaranteed_endpoint_asks_first(pool):
    for name in ("asked", "told"):
        pool.apply(chat_endpoint(name, guarantee="prod", replicas={"min": 0}))
    for answer in ("", "n\n"):
        assert "add --yes" in pool.gpupool("stop", "asked", stdin=answer, status=1).stderr
    assert pool.client.show("asked").state == "idle"
    assert pool.gpupool("stop", "asked", stdin="y\n").stdout.endswith("has stopped\n")
    assert pool.gpupool("stop", "told", "--yes").stderr == ""
