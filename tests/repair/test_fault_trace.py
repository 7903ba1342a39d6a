"""A year of a real cluster's faults, through the node loop."""

from collections import Counter

import pytest

from gpupool.domain.units import HOUR_MS
from tests.repair.moments import is_all_in_service
from tests.simulation.accountant import Accountant
from tests.simulation.fault_replay import GANGS, FaultReplay
from tests.support.needs import shared_data


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_infinitehbd_leaves_no_node_stuck_and_no_promise_broken():
    replay = FaultReplay(shared_data("faults/infinitehbd/fault_trace.json")).play()
    world = replay.world
    assert is_all_in_service(world)
    assert replay.longest_overstay_ms < 3 * HOUR_MS
    assert replay.most_out <= 40
    assert sorted(world.states().values()) == ["ready", *["running"] * GANGS]
    assert not any(job.failures for job in world.pool.workloads.values())
    Accountant(world, Counter()).check(suspects=())
    assert replay.figures()["availability"] == pytest.approx(0.9769, abs=0.001)
