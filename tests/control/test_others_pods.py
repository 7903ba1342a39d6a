"""Others' pods that are in the pool's way, on a simulated Kubernetes."""

import pytest

from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS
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


def test_a_pod_that_is_slow_to_leave_has_its_gpus_until_it_has_gone():
    world = overtaken_by_a_pod(leaving_ms=HOUR_MS)
    world.apply({"kind": "pool", "guarantees": {"prod": {"gpus": 4, "block": 4}}})
    world.advance(10 * MINUTE_MS)
    assert world.engine.bound_pods[0].is_evicted
    assert [len(one.gpus) for one in world.pool.state.holdings["pod-quick"].placements] == [4]
    assert len(world.engine.history) == 1


@pytest.mark.parametrize(("grace_s", "evicted"), [(30, 1), (110, 1), (170, 2)])
def test_a_guarantee_waits_out_a_pods_grace_up_to_max_grace_before_it_clears_another_node(grace_s, evicted):
    world, grace_ms = KubernetesWorld(make_nodes(2, 4, virtual=False)), grace_s * SECOND_MS
    pods = [world.kubectl(name, gpus=4, grace_ms=grace_ms, leaving_ms=grace_ms + 2000) for name in "ab"]
    world.advance(MINUTE_MS)
    world.apply({"kind": "pool", "guarantees": {"prod": {"gpus": 4, "block": 4}}})
    world.advance(10 * MINUTE_MS)
    assert (sum(pod.is_evicted for pod in pods), len(world.engine.taints)) == (evicted, 1)
