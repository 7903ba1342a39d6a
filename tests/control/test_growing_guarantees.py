"""A guarantee that grows while its endpoint has replicas outside it."""

import pytest

from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS
from tests.simulation import checks
from tests.simulation.cluster_world import ClusterWorld
from tests.simulation.world import World, make_nodes


def serving(kind, nodes, replicas, priority="normal", **guarantee):
    guarantee |= {"project": "default", "gpu_type": "h100", "gpus": guarantee.get("block", 1)}
    guarantee |= {"run_as": "svc"} if kind is ClusterWorld else {}
    team = {"projects": ["default"], "max_priority": "serving"}
    world = kind(nodes, {"teams": {"a": team}, "guarantees": {"g": guarantee}})
    world.advance(MINUTE_MS)
    world.endpoint("chat", guarantee="g", priority=priority, replicas={"min": replicas, "max": replicas})
    world.advance(MINUTE_MS)
    return world


def grow(world, gpus):
    """Returns the fewest replicas that were ready meanwhile."""
    policy, ready = world.pool.spec.document(), []
    world.apply(policy | {"guarantees": {"g": policy["guarantees"]["g"] | {"gpus": gpus}}})
    for _ in range(30):
        ready.append(world.show("chat").ready_replicas)
        world.advance(2 * SECOND_MS)
    assert sum(len(block.whole.gpus) for block in world.pool.state.blocks["g"].values()) == gpus
    return min(ready)


def victims(world):
    return [event.subject for event in world.events("evicted")]


@pytest.mark.parametrize(("block", "replicas"), [(1, 4), (2, 4), (2, 3)])
def test_on_one_machine_new_blocks_go_around_them(block, replicas):
    world = serving(World, make_nodes(1, 4), replicas, block=block)
    assert (grow(world, 4), victims(world)) == (replicas, [])
    assert [run.standing for run in world.show("chat").runs] == ["guaranteed"] * replicas
    checks.check_state(world)
    world.advance(HOUR_MS)
    spans = world.store.spans_of([f"run/{run_id}" for run_id in world.pool.runs])
    assert [one.fact.is_in_block for one in spans if one.end_ms is None] == [True] * replicas
    assert world.verify().passed


def test_on_a_cluster_other_work_of_their_priority_gives_way_first_whatever_it_loses():
    world = serving(ClusterWorld, make_nodes(1, 3), 2)
    world.job("train", restart_time="1h")
    world.advance(MINUTE_MS)
    assert (grow(world, 2), victims(world)) == (2, ["train"])


def test_on_a_cluster_one_gives_way_where_nothing_else_can():
    world = serving(ClusterWorld, make_nodes(1, 2), 2)
    assert (grow(world, 2), victims(world), world.show("chat").ready_replicas) == (1, ["chat"], 2)
