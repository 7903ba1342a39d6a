"""Others' pods that are in the pool's way, on a simulated Kubernetes."""

from dataclasses import replace

import pytest

from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS
from gpupool.ledger.record.facts import RunFact, subject_of
from tests.simulation.batch import whole_second
from tests.simulation.kubernetes_world import KubernetesWorld
from tests.simulation.world import make_nodes


def breaches(world):
    return [breach for check in world.verify().checks for breach in check.breaches]


def overtaken_by_a_pod(**traits):
    world = KubernetesWorld(make_nodes(1, 4, virtual=False))

    def overtake(step):
        if step == "before start" and not world.engine.pods:
            world.kubectl("quick", gpus=4, **traits)

    world.interrupt = overtake
    world.job("train", gpus=4)
    world.interrupt = lambda step: None
    return world


def test_a_pod_is_not_billed_beyond_the_start_of_the_run_that_waited_for_its_gpus():
    world = overtaken_by_a_pod(work_ms=2000)
    world.pass_unwatched(MINUTE_MS)
    world.advance(MINUTE_MS)
    assert world.states() == {"train": "running"}
    assert breaches(world) == []
    assert world.usage().gpu_hours["used"] * HOUR_MS <= 4 * 2 * MINUTE_MS + 1


@pytest.mark.parametrize("restarts", [False, True])
def test_a_run_is_not_billed_from_before_the_pod_left_though_its_start_is_cut_to_the_second(restarts):
    world = overtaken_by_a_pod(work_ms=2300)
    world.engine.dice.choice = lambda delays_ms: 1500
    world.advance(2400)
    assert not world.pool.foreign
    if restarts:
        world.restart()
    world.pass_unwatched(2000)
    (process,) = world.engine.live
    process.task = replace(process.task, started_ms=whole_second(world.engine.all_pods[0].ended_ms))
    world.advance(MINUTE_MS)
    assert world.states() == {"train": "running"}
    assert breaches(world) == []


def test_a_run_beside_a_pod_is_not_billed_from_before_the_end_of_the_run_whose_gpus_it_got():
    world = KubernetesWorld(make_nodes(1, 4, virtual=False))
    world.engine.dice.choice = lambda options: options[0]
    world.job("short", gpus=2, env={"WORK_MS": 5300})
    world.interrupt = lambda step: step == "before start" and world.kubectl("quick", gpus=2)
    world.job("train", gpus=2)
    world.interrupt = lambda step: None
    world.engine.dice.choice = lambda delays_ms: 1500
    world.advance(5400)
    world.pass_unwatched(2000)
    (process,) = world.engine.live
    process.task = replace(process.task, started_ms=world.began_ms + 5000)
    world.advance(MINUTE_MS)
    assert (world.states()["train"], breaches(world)) == ("running", [])


def test_a_pod_is_not_billed_beyond_a_runs_start_though_a_policy_is_applied_before_the_next_look():
    world = overtaken_by_a_pod(work_ms=2000)
    world.pass_unwatched(5000)
    world.apply({"kind": "pool", "teams": {"research": {"quota": 1}}})
    world.advance(MINUTE_MS)
    assert breaches(world) == []
    assert world.usage().gpu_hours["used"] * HOUR_MS <= 4 * (MINUTE_MS + 5000) + 1


def after_100_s_of_a_gang():
    world = KubernetesWorld(make_nodes(2, 4, virtual=False))
    world.engine.dice.choice = lambda options: options[0]
    world.job("train", nodes=2, gpus=2, work_s=200)
    world.advance(100 * SECOND_MS)
    return world


def bound_by_hand(world, gpus, node):
    """The simulated scheduler has a gang's pods end together, so it would find no room."""
    pod = world.kubectl("next", gpus=99)
    pod.gpus = gpus
    world.engine._bind(pod, node)
    return pod


def bills(world, pod):
    """From which second, and for how many GPUs."""
    spans = sorted(world.store.spans_of([subject_of(RunFact, pod.id)]), key=lambda span: span.start_ms)
    changes = {span.end_ms: 0 for span in spans} | {span.start_ms: len(span.fact.gpu_ids) for span in spans}
    return {(at_ms - world.began_ms) / SECOND_MS: gpus for at_ms, gpus in changes.items() if at_ms}


def look_again(world, is_watched):
    if is_watched:
        world.pass_unwatched(SECOND_MS)
        world.settle()
    else:
        world.pass_unwatched(5 * MINUTE_MS)
        world.restart()


@pytest.mark.parametrize("is_watched", [True, False])
@pytest.mark.parametrize(("gpus", "billed"), [(3, {101: 2, 200: 3}), (2, {101: 2})])
def test_a_pod_is_not_billed_for_gpus_of_a_gang_that_has_ended_only_there(is_watched, gpus, billed):
    world = after_100_s_of_a_gang()
    pod = bound_by_hand(world, gpus, "n0")
    look_again(world, is_watched)
    world.advance(5 * MINUTE_MS)
    assert (bills(world, pod), breaches(world)) == (billed, [])


def test_a_pod_that_is_billed_in_part_stays_so_through_a_restart():
    world = after_100_s_of_a_gang()
    pod = bound_by_hand(world, 3, "n0")
    look_again(world, is_watched=True)
    world.restart()
    world.advance(5 * MINUTE_MS)
    assert (bills(world, pod), breaches(world)) == ({101: 2, 200: 3}, [])


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_pod_on_such_gpus_is_not_billed_for_those_of_a_run_that_is_fetching_its_image(is_watched):
    world = after_100_s_of_a_gang()
    world.engine.dice.choice = lambda delays_ms: 40_000
    world.job("solo", gpus=2)
    (solo,) = (run for run in world.pool.runs.values() if run.started_ms is None)
    pod = bound_by_hand(world, 2, solo.placements[0].node)
    look_again(world, is_watched)
    world.advance(5 * MINUTE_MS)
    assert (bills(world, pod), breaches(world)) == ({101: 2, 140: 0, 200: 2}, [])


def test_a_run_that_starts_on_another_node_takes_nothing_off_a_pods_hours():
    world = KubernetesWorld(make_nodes(2, 4, virtual=False))
    world.engine.dice.choice = lambda options: options[-1]
    pod = world.kubectl("long", gpus=4, work_ms=MINUTE_MS + 45 * SECOND_MS)
    world.advance(MINUTE_MS)
    world.job("train", gpus=4)
    world.pass_unwatched(50 * SECOND_MS)
    world.advance(MINUTE_MS)
    (process,) = world.engine.live
    (span,) = world.store.spans_of([subject_of(RunFact, pod.id)])
    assert process.task.started_ms < pod.ended_ms <= span.end_ms


def test_a_pod_that_is_slow_to_leave_has_its_gpus_until_it_has_gone():
    world = overtaken_by_a_pod(leaving_ms=HOUR_MS)
    world.apply({"kind": "pool", "guarantees": {"prod": {"gpus": 4, "block": 4}}})
    world.advance(10 * MINUTE_MS)
    assert world.engine.bound_pods[0].is_evicted
    assert [len(one.gpus) for one in world.pool.state.holdings["pod-quick"].placements] == [4]
    assert len(world.engine.history) == 1
    assert [event.subject for event in world.events("evicted")].count("other/quick (pod-quick)") == 1


@pytest.mark.parametrize(("grace_s", "evicted"), [(30, 1), (110, 1), (170, 2)])
def test_a_guarantee_waits_out_a_pods_grace_up_to_max_grace_before_it_clears_another_node(grace_s, evicted):
    world, grace_ms = KubernetesWorld(make_nodes(2, 4, virtual=False)), grace_s * SECOND_MS
    pods = [world.kubectl(name, gpus=4, grace_ms=grace_ms, leaving_ms=grace_ms + 2000) for name in "ab"]
    world.advance(MINUTE_MS)
    world.apply({"kind": "pool", "guarantees": {"prod": {"gpus": 4, "block": 4}}})
    world.advance(10 * MINUTE_MS)
    assert (sum(pod.is_evicted for pod in pods), len(world.engine.taints)) == (evicted, 1)


def test_a_guarantee_ends_the_pod_that_loses_least_since_its_start():
    world = KubernetesWorld(make_nodes(2, 4, virtual=False))
    old = world.kubectl("old", gpus=1)
    world.advance(10 * HOUR_MS)
    young = world.kubectl("young", gpus=4)
    world.advance(30 * MINUTE_MS)
    world.apply({"kind": "pool", "guarantees": {"prod": {"gpus": 4, "block": 4}}})
    world.advance(10 * MINUTE_MS)
    assert (old.is_evicted, young.is_evicted) == (False, True)
