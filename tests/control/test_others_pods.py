"""A pod that takes the GPUs which the pool has just given to a run, on a simulated Kubernetes."""

from gpupool.domain.units import HOUR_MS, MINUTE_MS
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
