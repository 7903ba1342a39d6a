"""Jobs through the real control plane, over a simulated engine."""

import pytest

from gpupool.domain.errors import Conflict, InvalidInput, Unavailable
from gpupool.domain.node import NodeState
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.simulation.world import ADMIN, BEGINNING_MS, Crash, World, make_nodes

POLICY = {
    "teams": {
        "research": {"projects": ["llm"], "limit": 6},
        "product": {"projects": ["chat"], "max_priority": "serving"},
    },
    "guarantees": {"prod": {"project": "chat", "gpus": 2}},
}


def fail_once_at(world, step, error):
    def interrupt(name):
        if name == step:
            world.interrupt = lambda _: None
            raise error

    world.interrupt = interrupt


def test_an_evicted_job_keeps_its_age_uses_no_retry_and_names_who_caused_it():
    world = World(make_nodes(1, 1))
    world.job("old", work_s=600)
    world.job("young", work_s=600)
    world.job("urgent", work_s=60, priority="high")
    assert world.show("old").reason == "evicted by urgent (high priority)"
    world.advance(2 * MINUTE_MS)
    assert world.states() == {"old": "running", "young": "waiting", "urgent": "succeeded"}
    assert (world.show("old").restarts, world.pool.workloads[world.show("old").id].failures) == (1, 0)


def test_retries_are_used_up_with_growing_pauses():
    world = World(make_nodes(1, 1))
    world.job("flaky", work_s=1, exit_code=3, retries=2)
    world.advance(2500)
    assert world.show("flaky").reason_code == "backoff"
    world.advance(MINUTE_MS)
    job = world.show("flaky")
    assert (job.state, job.exit_code, len(job.runs)) == ("failed", 3, 3)


def test_a_node_fault_requeues_without_a_retry_and_moves_the_guarantee():
    world = World(make_nodes(2, 2), {"guarantees": {"g": {"gpus": 1}}})
    world.job("victim", work_s=600)
    world.engine.set_node("n0", NodeState.DOWN)
    world.advance(HOUR_MS)
    assert [run.state for run in world.show("victim").runs] == ["lost", "succeeded"]
    assert [block.node for block in world.pool.state.blocks["g"].values()] == ["n1"]
    assert world.usage().gpu_hours["down"] == 2


def test_a_stop_that_was_saved_but_never_sent_still_gives_the_whole_grace():
    world = World(make_nodes(1, 1))
    world.job("victim", save_s=20)
    fail_once_at(world, "before stop", Crash)
    with pytest.raises(Crash):
        world.job("urgent", priority="high")
    world.pass_unwatched(HOUR_MS)
    world.restart()
    world.advance(MINUTE_MS)
    assert world.engine.saved_work_ms[world.show("victim").id] == HOUR_MS
    assert world.states() == {"victim": "waiting", "urgent": "running"}


def test_a_change_that_the_database_refuses_has_not_happened():
    world = World(make_nodes(1, 1))
    fail_once_at(world, "before commit", Unavailable("disk full"))
    with pytest.raises(Unavailable):
        world.job("lost")
    world.advance(MINUTE_MS)
    assert (world.states(), world.engine.history) == ({}, {})


def test_time_that_nobody_watched_is_unknown():
    world = World(make_nodes(1, 2))
    world.pass_unwatched(3 * HOUR_MS)
    world.engine.watched_until_ms, world.engine.watching_since_ms = BEGINNING_MS + HOUR_MS, world.now_ms
    world.restart()
    world.settle()
    hours = world.usage().gpu_hours
    assert (hours["free"], hours["unknown"]) == (2, 4)


def test_a_run_keeps_the_team_that_it_had():
    world = World(make_nodes(1, 1), {"teams": {"before": {"projects": ["llm"]}}})
    world.job("first", work_s=3600, project="llm")
    world.job("second", work_s=7200, project="llm")
    world.apply({"kind": "pool", "teams": {"after": {"projects": ["llm"]}}})
    world.advance(3 * HOUR_MS)
    assert {row.team: row.gpu_hours for row in world.usage(["team"]).rows} == {"before": 1, "after": 2}


def test_recent_use_is_the_same_after_a_restart_and_leaves_out_guarantees():
    world = World(make_nodes(1, 4), POLICY)
    world.job("ended", work_s=3600, project="llm")
    world.job("running", project="llm")
    world.job("guaranteed", work_s=3600, guarantee="prod")
    world.advance(30 * HOUR_MS)
    live, loaded = (
        [pool.state.recent_use[team].gpu_seconds(world.now_ms) for team in ("research", "product")]
        for pool in (world.pool, world.new_pool())
    )
    assert live == loaded
    assert (live[0] > 0, live[1]) == (True, 0)


def test_months_begin_in_the_pools_time_zone():
    world = World(make_nodes(1, 1), {"timezone": "Europe/Oslo"})
    world.job("train")
    world.advance(100 * 24 * HOUR_MS)
    assert world.usage(month="2026-03").gpu_hours["used"] == 31 * 24 - 1
    assert world.usage(start="2026-02-01", end="2026-02-01T00:00:00Z").gpu_hours["used"] == 1


def test_applying_twice_does_nothing_even_after_the_end_and_a_live_job_cannot_change():
    world = World(make_nodes(1, 2))
    first = world.job("train", work_s=5)
    with pytest.raises(Conflict, match="is live with another gpus"):
        world.job("train", work_s=5, gpus=2)
    assert world.job("train", work_s=5).id == first.id
    world.advance(MINUTE_MS)
    assert world.job("train", work_s=5).id == first.id
    assert world.job("train", work_s=6).id == world.show("train").id != first.id


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"gpus": 4}, "it needs 4 GPUs on one node, and outside guarantees the largest h100 node has 3"),
        ({"nodes": 3}, "it needs 3 nodes with 1 GPU each, and only 2 h100 nodes can"),
        ({"gpus": "h200:1"}, "no GPUs of type 'h200'. Did you mean 'h100'?"),
        ({"cpus": 99}, "it needs 99 CPUs"),
        ({"memory": "1T"}, "it needs 1024G of memory"),
        ({"project": "llm", "nodes": 7}, "team 'research' has a limit of 6"),
        ({"project": "lm"}, "unknown project 'lm'. Did you mean 'llm'?"),
        ({"project": "llm", "priority": "high"}, "may use priorities up to normal"),
        ({"guarantee": "prd"}, "unknown guarantee 'prd'. Did you mean 'prod'?"),
        ({"guarantee": "prod", "project": "llm"}, "is for project 'chat'"),
        ({"guarantee": "prod", "gpus": 2}, "wider than the blocks"),
        ({"guarantee": "prod", "nodes": 2}, "wider than the blocks"),
        ({"guarantee": "prod", "cpus": 9}, "a block of guarantee 'prod' has 8"),
    ],
)
def test_work_that_can_never_run_is_refused_and_changes_nothing(spec, reason):
    world = World(make_nodes(2, 4), POLICY)
    events = world.plane.events(0, 1000)
    with pytest.raises(InvalidInput) as refusal:
        world.job("job", **spec)
    assert reason in refusal.value.message
    assert (world.states(), world.plane.events(0, 1000)) == ({}, events)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"guarantees": {"prod": {"project": "chat", "gpus": 9}}}, "the guarantees are larger than the pool"),
        ({"guarantees": {"prod": {"project": "chat", "gpus": 5, "block": 5}}}, "does not fit"),
        ({"guarantees": {"prod": {"project": "chat", "gpus": 1, "gpu_type": "a100"}}}, "no GPUs of type"),
        ({"guarantees": {}}, "'served' is live, and must be stopped first: unknown guarantee"),
        ({"teams": {"product": {"projects": ["chat"]}}}, "'train' is live, and must be stopped first"),
        ({"users": {"someone": {"unix_user": "someone"}}}, "single-user pool"),
        ({"engine": "slurm"}, "engine 'slurm' is not available"),
    ],
)
def test_a_policy_that_cannot_hold_is_refused_and_changes_nothing(change, reason):
    world = World(make_nodes(2, 4), POLICY)
    world.job("train", project="llm")
    world.job("served", guarantee="prod")
    before = world.new_pool()
    with pytest.raises((InvalidInput, Conflict), match=reason):
        world.apply({"kind": "pool", **POLICY, **change})
    after = world.new_pool()
    assert (after.spec, after.reservations, world.pool.spec) == (
        before.spec,
        before.reservations,
        before.spec,
    )


def test_work_too_large_for_a_block_is_refused_also_while_the_block_has_no_node():
    world = World(make_nodes(1, 2), {"guarantees": {"g": {"gpus": 1}}})
    world.engine.set_node("n0", NodeState.DOWN)
    world.settle()
    with pytest.raises(InvalidInput, match="a block of guarantee 'g' has 8"):
        world.job("job", guarantee="g", cpus=9)


def test_a_new_guarantee_evicts_and_a_shrinking_one_keeps_its_busy_block():
    world = World(make_nodes(1, 2))
    world.job("train", gpus=2)
    world.apply({"kind": "pool", "guarantees": {"g": {"gpus": 2}}})
    assert world.show("train").reason == "evicted to make room for guarantee g"
    world.advance(MINUTE_MS)
    assert world.show("train").reason_code == "never_fits"
    world.job("first", work_s=1, guarantee="g")
    world.job("second", guarantee="g")
    world.advance(MINUTE_MS)
    world.apply({"kind": "pool", "guarantees": {"g": {"gpus": 1}}})
    assert world.show("second").runs[0].standing == "guaranteed"
    assert world.verify().passed


def test_logs_are_paged_across_runs_without_cutting_a_character(monkeypatch):
    monkeypatch.setattr("gpupool.control.views.logs.PAGE_BYTES", 7)
    world = World(make_nodes(1, 1))
    job = world.job("train", work_s=1, exit_code=1, retries=1)
    world.advance(MINUTE_MS)
    world.engine.logs[f"{job.id}-1", 0] = "première €€€€\n".encode()
    world.engine.logs[f"{job.id}-2", 0] = b"bad \xff end \xe2\x82"
    page, text = None, ""
    while page is None or page.more:
        page = world.plane.logs(ADMIN, "train", None, page and page.cursor)
        text += "".join(chunk.text for chunk in page.chunks)
    assert text == "première €€€€\nbad \ufffd end \ufffd"
    assert page.cursor == "3"


def test_the_list_gives_each_waiting_job_the_reason_that_it_shows_alone():
    world = World(make_nodes(1, 4))
    world.job("runs", gpus=3)
    asks = {"two": 2, "three": 3, "two-more": 2}
    for name, gpus in asks.items():
        world.job(name, gpus=gpus)

    def listed():
        return {one.name: one.reason for one in world.plane.workloads() if one.name in asks}

    assert listed() == {name: f"needs {gpus} GPUs, and 1 is free" for name, gpus in asks.items()}
    world.job("takes-the-last", gpus=1)
    assert listed() == {name: world.show(name).reason for name in asks}
    assert listed()["two"] == "needs 2 GPUs, and none is free"
