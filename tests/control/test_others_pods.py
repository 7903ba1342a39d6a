"""Others' pods that are in the pool's way, on a simulated Kubernetes."""

from dataclasses import replace

import pytest

from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS
from gpupool.ledger.record.facts import RunFact, subject_of
from tests.simulation.batch import whole_second
from tests.simulation.kubernetes_world import KubernetesWorld
from tests.simulation.world import make_nodes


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
    assert [breach for check in world.verify().checks for breach in check.breaches] == []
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
    assert [breach for check in world.verify().checks for breach in check.breaches] == []


@pytest.mark.parametrize("is_watched", [True, False])
@pytest.mark.parametrize(("gpus", "billed_from_s"), [(3, 200), (2, 101)])
def test_a_pod_is_not_billed_for_gpus_of_a_gang_that_has_ended_only_there(is_watched, gpus, billed_from_s):
    world = KubernetesWorld(make_nodes(2, 4, virtual=False))
    world.engine.dice.choice = lambda options: options[0]
    world.job("train", nodes=2, gpus=2, work_s=200)
    world.advance(100 * SECOND_MS)
    # The simulated scheduler has a gang's pods end together, so this pod is bound by hand.
    pod = world.kubectl("next", gpus=99)
    pod.gpus = gpus
    world.engine._bind(pod, "n0")
    if is_watched:
        world.pass_unwatched(SECOND_MS)
        world.settle()
    else:
        world.pass_unwatched(5 * MINUTE_MS)
        world.restart()
    world.advance(5 * MINUTE_MS)
    (span,) = world.store.spans_of([subject_of(RunFact, pod.id)])
    assert (span.start_ms - world.began_ms, span.end_ms) == (billed_from_s * SECOND_MS, None)
    assert [breach for check in world.verify().checks for breach in check.breaches] == []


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
