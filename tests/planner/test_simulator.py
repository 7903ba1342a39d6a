"""The simulator, against hand-worked cases and against queueing theory."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.planner.counting import in_order
from benchmarks.planner.erlang import compare, erlang_c
from benchmarks.replay.traces import Job
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from gpupool.planner.replay.faults import fault_times_ms
from gpupool.planner.replay.simulator import replay
from gpupool.planner.sizing.finding import Target, try_size
from tests.planner.scenarios import job, minutes, scenario, service


@pytest.mark.parametrize(("nodes", "node_gpus", "load"), [(1, 1, 0.4), (2, 2, 2.2)])
def test_an_m_m_c_queue_matches_erlang_c(nodes, node_gpus, load):
    for figure in compare(nodes, node_gpus, load, jobs=30_000).values():
        assert abs(figure.simulated - figure.formula) < 3 * figure.standard_error < 0.2 * figure.formula


def test_the_formula_gives_the_textbook_figures():
    assert [erlang_c(1, 0.4), erlang_c(2, 1), erlang_c(3, 2)] == pytest.approx([0.4, 1 / 3, 4 / 9])


def test_like_jobs_wait_exactly_as_in_a_plain_queue():
    chance = random.Random(1)
    jobs = sorted(job(chance.uniform(0, 9000), chance.expovariate(1 / 30), gpus=1) for _ in range(2000))
    counted = in_order([Job("", "", submit, duration, 1) for submit, duration, _ in jobs], 8)
    assert any(counted)
    assert replay(scenario(*jobs, node_gpus=4), 2).waits_ms == counted


def test_free_gpus_on_two_nodes_do_not_make_one_whole_node():
    played = replay(scenario(job(0, 30, gpus=5), job(0, 40, gpus=5), job(1, 5, gpus=6)), 2)
    assert minutes(*played.waits_ms) == [0, 0, 29]


def test_a_gang_waits_for_all_its_nodes_and_small_work_passes_it_only_for_a_while():
    jobs = job(0, 60), job(1, 10, nodes=2), job(5, 3, gpus=1), job(20, 3, gpus=1)
    assert minutes(*replay(scenario(*jobs), 2).waits_ms) == [0, 59, 0, 50]


@pytest.mark.parametrize(
    ("every_ms", "redone"), [(HOUR_MS, 30), (20 * MINUTE_MS, 10), (0, 0), (None, 90)], ids=str
)
def test_an_evicted_job_does_again_what_it_had_not_saved(every_ms, redone):
    jobs = job(0, 200, priority="low"), job(90, 10, priority="high")
    played = replay(scenario(*jobs, checkpoint_every_ms=every_ms), 1)
    grace = restart = 1
    assert (played.evictions, minutes(*played.waits_ms)) == (1, [10, grace])
    assert minutes(played.lost_gpu_ms / 8, played.last_end_ms) == [redone + grace + restart, 212 + redone]


def test_the_policy_hears_of_checkpoints_and_takes_the_job_that_has_just_saved():
    jobs = job(0, 200, priority="low"), job(30, 200, priority="low"), job(62, 10, priority="high")
    assert minutes(*replay(scenario(*jobs), 2).waits_ms) == [10, 0, 1]


def test_a_team_takes_its_quota_back_once_the_borrower_has_run_for_a_while():
    played = replay(scenario(job(0, 100, team="b"), job(1, 10), pool={"teams": {"a": {"quota": 8}}}), 1)
    assert minutes(*played.waits_ms) == [10, 5]


def test_an_idle_guarantee_is_not_lent():
    pool = {"guarantees": {"g": {"gpus": 4}}}
    jobs = job(0, 10, gpus=4), job(0, 10, gpus=4), job(1, 10, gpus=1, guarantee="g")
    assert minutes(*replay(scenario(*jobs, pool=pool), 1).waits_ms) == [0, 10, 0]


def test_what_can_never_fit_is_stranded_and_the_replay_ends():
    played = replay(scenario(job(0, 10, nodes=2), job(1, 10)), 1)
    assert (played.stranded_jobs, minutes(played.last_end_ms)) == ([0], [11])


def test_replicas_come_up_after_a_cold_start_and_go_down_slowly():
    steps = {0: 10, 10: 30, 20: 10, 22: 30, 30: 0}
    endpoint = {"replicas": {"min": 0, "max": 9}, "target_concurrency": 10, "scale_down_after": "5m"}
    played = replay(scenario(length=60, services=[service(steps, cold_start=2, **endpoint)]), 1)
    assert minutes(played.replica_gpu_ms) == [1 * 10 + 3 * 25]
    wanted = 10 * 10 + 30 * 10 + 10 * 2 + 30 * 8
    assert played.served["chat"] == pytest.approx(1 - 20 * 2 / wanted)


@pytest.mark.parametrize(("guaranteed", "evictions", "served"), [(0, 1, 0.9), (4, 0, 1)])
def test_a_burst_waits_for_an_eviction_unless_it_is_guaranteed(guaranteed, evictions, served):
    pool = {"guarantees": {"g": {"gpus": guaranteed}}} if guaranteed else {}
    chat = service({0: 0, 10: 4, 20: 0}, guarantee="g" if guaranteed else None)
    played = replay(scenario(job(0, 50, gpus=4), job(0, 50, gpus=4), services=[chat], pool=pool), 1)
    assert (played.evictions, played.served["chat"], played.short_weeks) == (evictions, served, {})


def test_a_service_that_finds_no_gpus_is_short():
    assert replay(scenario(services=[service({0: 1, 5: 9})]), 1).short_weeks == {"chat": {0}}


def test_a_fault_costs_the_work_since_the_last_checkpoint():
    (fault_ms,) = fault_times_ms(0, 300 * MINUTE_MS, 600 * MINUTE_MS)
    played = replay(scenario(job(0, 600), length=600, node_mtbf_ms=300 * MINUTE_MS), 1)
    assert played.last_end_ms == 600 * MINUTE_MS + fault_ms % HOUR_MS + MINUTE_MS
    assert played.lost_gpu_ms == 8 * (fault_ms % HOUR_MS + MINUTE_MS)


def test_faults_come_at_the_stated_rate():
    count = sum(len(list(fault_times_ms(node, 100 * HOUR_MS, 1000 * HOUR_MS))) for node in range(400))
    assert count == pytest.approx(4000, rel=0.05)


any_job = st.builds(
    job,
    st.integers(0, 120),
    st.integers(0, 90),
    gpus=st.sampled_from([1, 3, 8]),
    nodes=st.sampled_from([1, 1, 2]),
    team=st.sampled_from("ab"),
    priority=st.sampled_from(["low", "normal", "high", "serving"]),
)
any_scenario = st.builds(
    lambda jobs, steps, quota, **more: scenario(
        *jobs,
        length=200,
        services=[service(dict(sorted(steps.items())), guarantee="g", cold_start=1)],
        pool={"teams": {"a": {"quota": quota}}, "guarantees": {"g": {"gpus": 1}}},
        **more,
    ),
    st.lists(any_job, min_size=1, max_size=25),
    st.dictionaries(st.integers(0, 199), st.integers(0, 12), max_size=6),
    st.sampled_from([0, 8]),
    checkpoint_every_ms=st.sampled_from([None, 0, 10 * MINUTE_MS]),
    node_mtbf_ms=st.sampled_from([None, HOUR_MS]),
)


@settings(deadline=None, max_examples=80)
@given(any_scenario, st.integers(3, 4))
def test_every_job_finishes_and_no_gpu_is_used_twice(case, nodes):
    played = replay(case, nodes)
    assert (played, played.stranded) == (replay(case, nodes), 0)
    jobs = list(zip(*case.jobs, played.waits_ms, strict=True))
    assert played.last_end_ms >= max(submit + duration + wait for submit, duration, _, wait in jobs)
    used = (
        played.lost_gpu_ms
        + played.replica_gpu_ms
        + sum(duration * ask.total_gpus for _, duration, ask, _ in jobs)
    )
    assert used <= nodes * 8 * max(played.last_end_ms, case.length_ms)


@settings(deadline=None, max_examples=80)
@given(any_scenario, st.integers(1, 4), st.sampled_from([0, 5, 60]))
def test_only_a_replay_that_would_fail_is_given_up(case, nodes, allowed):
    target = Target(dict.fromkeys("ab", allowed * MINUTE_MS))
    hasty, whole = (try_size(case, target, nodes, gives_up) for gives_up in (True, False))
    assert bool(hasty and hasty.meets_target) == whole.meets_target


@pytest.mark.parametrize(("late", "meets"), [(2, True), (3, False)])
def test_one_job_in_twenty_may_be_late(late, meets):
    jobs = [job(10 * number, 5) for number in range(40 - late)] + [
        job(10 * number, 1) for number in range(late)
    ]
    target = Target({"a": MINUTE_MS})
    assert try_size(scenario(*jobs), target, 1, gives_up=False).meets_target == meets
    assert (try_size(scenario(*jobs), target, 1, gives_up=True) is not None) == meets
