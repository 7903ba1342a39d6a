"""A job that is stopped while it waits in a cluster's queue, where it may have started unseen."""

import pytest

from gpupool.domain.units import MINUTE_MS, SECOND_MS
from tests.simulation.cluster_world import ClusterWorld
from tests.simulation.world import ADMIN, make_nodes


@pytest.fixture
def world():
    world = ClusterWorld(make_nodes(1, 1), {})
    world.sbatch("ahead", work_ms=MINUTE_MS)
    world.advance(10 * SECOND_MS)
    world.job("train", work_s=600, save_s=20, grace="1m")
    return world


def ending(world):
    shown = world.show("train")
    return shown.state, [run.state for run in shown.runs]


def test_one_that_still_waits_ends_without_a_run(world):
    world.plane.stop(ADMIN, "train")
    assert (ending(world), world.pool.tickets, world.engine.entries) == (("stopped", []), {}, {})


def test_one_that_has_finished_has_succeeded(world):
    world.pass_unwatched(20 * MINUTE_MS)
    world.plane.stop(ADMIN, "train")
    assert ending(world) == ("succeeded", ["succeeded"])


def test_one_that_has_started_gets_its_grace_before_what_waits_for_it_begins(world):
    world.job("next", after_any="train", gpus=0)
    world.pass_unwatched(2 * MINUTE_MS)
    world.plane.stop(ADMIN, "train")
    world.advance(10 * SECOND_MS)
    assert world.states() == {"train": "stopping", "next": "waiting"}
    world.advance(MINUTE_MS)
    assert (ending(world), world.states()["next"]) == (("stopped", ["stopped"]), "running")
    assert world.engine.saved_work_ms[world.show("train").id]


def test_it_is_stopping_for_as_long_as_the_cluster_does_not_answer(world):
    world.is_unreachable = True
    assert world.plane.stop(ADMIN, "train").state == "stopping"
    world.restart()
    world.is_unreachable = False
    world.settle()
    assert ending(world) == ("stopped", [])
