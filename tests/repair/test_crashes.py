"""Repairs under crashes of the control plane at every step of one."""

from itertools import count

import pytest

from gpupool.domain.units import MINUTE_MS
from tests.repair.moments import hours, is_all_in_service, running, said
from tests.simulation.world import Crash


@pytest.mark.slow
@pytest.mark.parametrize("point", ["before commit", "after commit", "after remedy", "after start"])
def test_a_repair_takes_the_same_course_wherever_the_control_plane_dies(fleet, point):
    world = fleet(3, spares=1)
    running(world, "train", nodes=2)
    visited = set()

    def die_once_at_each_step(step):
        repair = world.pool.repairs.get("n1")
        moment = repair and (repair.step, repair.remedy, repair.is_asked, bool(repair.exam), repair.trial)
        if step == point and moment and moment not in visited:
            visited.add(moment)
            raise Crash

    world.interrupt = die_once_at_each_step
    world.fail("n1", "xid-95", "replace")
    for crashes in count():
        try:
            world.advance(90 * MINUTE_MS)
            break
        except Crash:
            assert crashes < 100
            world.pass_unwatched(3000)
            world.restart()
    assert crashes >= 3
    assert [remedy for remedy, _ in world.provider.deeds] == ["reset", "reboot", "replace"]
    assert (world.where("train"), world.show("train").restarts) == (["n0", "n2"], 1)
    assert is_all_in_service(world)
    assert len(said(world, "recovered")) == 1
    assert hours(world)["down"] > 0
