"""An hour of Azure's chat requests through the real loop, on a virtual clock, with and without training."""

import heapq
import random
from collections import deque

import pytest

from benchmarks.replay.traces import REQUESTS, read_requests
from tests.simulation.world import World, make_nodes
from tests.support.needs import shared_data

pytestmark = pytest.mark.slow

SLOTS = 16
TOKEN_S = 0.04
TEAMS = {"product": {"projects": ["chat"], "max_priority": "serving"}}
TEAMS |= {"research": {"projects": ["llm"], "quota": 4, "max_priority": "high"}}
POLICY = {"teams": TEAMS, "guarantees": {"prod": {"project": "chat", "gpus": 4}}}


def replay(requests, most_replicas, floods, guarantee="prod"):
    """Each request's wait in a gateway's queue, in whole seconds, and the world."""
    world, dice = World(make_nodes(2, 4), POLICY), random.Random(0)
    scaling = {"replicas": {"min": 1, "max": most_replicas}, "scale_down_after": "30s"}
    chat = world.endpoint(
        "chat", project="chat", priority="serving", guarantee=guarantee, target_concurrency=SLOTS, **scaling
    )
    coming, queue, ends, waits, second = deque(requests), deque(), [], [], 0
    while coming or queue:
        second += 1
        while floods and len(world.pool.state.queue.demands) < 4 and len(world.pool.workloads) < 20:
            shape = {"gpus": dice.choice((1, 2)), "priority": dice.choice(("low", "normal", "high"))}
            world.job(f"j{dice.random()}", project="llm", work_s=dice.randint(60, 300), save_s=20, **shape)
        while coming and coming[0].sent_s < second:
            queue.append((second, coming.popleft().tokens))
        while ends and ends[0] <= second:
            heapq.heappop(ends)
        ready = sum(process.task.ready for process in world.engine.live)
        while queue and len(ends) < ready * SLOTS:
            arrived, tokens = queue.popleft()
            waits.append(second - arrived)
            heapq.heappush(ends, second + tokens * TOKEN_S)
        world.gateway.load = {chat.id: len(ends) + len(queue)}
        world.advance(1000)
    return waits, world


def longer(waits, than):
    return sum(wait > other for wait, other in zip(waits, than, strict=True))


def test_requests_within_the_guarantee_wait_no_longer_while_training_floods_the_pool():
    requests = read_requests(shared_data(REQUESTS))
    alone, _ = replay(requests, most_replicas=4, floods=False)
    flooded, world = replay(requests, most_replicas=8, floods=True)
    assert len(flooded) == 19_366
    assert longer(flooded, than=alone) == 0
    assert any("evicted by chat" in event.message for event in world.events("evicted"))
    assert world.verify().passed

    first = requests[:3000]
    assert replay(first, most_replicas=4, floods=True)[0] == alone[: len(first)]

    # The same measure does tell: without a guarantee, replicas wait for their victims to save.
    unguarded, _ = replay(first, most_replicas=8, floods=True, guarantee=None)
    assert longer(unguarded, than=alone[: len(first)]) > 100
