"""Many nodes' messages at once."""

import asyncio

from gpupool.api.agent_lanes import Lane
from tests.telemetry.rig import MeasuredWorld


def test_messages_that_come_together_are_taken_together_and_a_bad_one_fails_alone():
    batches = []

    def take_all(batch):
        batches.append([node for node, _ in batch])
        return [10 // number for _, number in batch]

    async def send(lane, **numbers):
        return await asyncio.gather(*map(lane.take, numbers, numbers.values()), return_exceptions=True)

    async def play():
        lane = Lane(take_all)
        return await send(lane, a=1, b=2), await send(lane, a=5, b=0, c=10)

    good, (first, failure, last) = asyncio.run(play())
    assert (good, batches[0], first, type(failure), last) == ([10, 5], ["a", "b"], 2, ZeroDivisionError, 1)


def test_a_delivery_that_is_repeated_within_a_batch_counts_once():
    world = MeasuredWorld(nodes=2, gpus=1)
    world.job("train", nodes=2)
    world.advance(10_000)
    parcels = [(node, [world.reading(node, 10)], False) for node in ("n0", "n1", "n0")]
    world.telemetry.sink.take_all(parcels)
    assert world.efficiency("train").idle_gpu_hours == 20 / 3600
