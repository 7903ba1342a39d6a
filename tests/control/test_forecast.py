"""Estimated starts, held against what then happens."""

from gpupool.domain.instants import to_ms
from gpupool.domain.units import DAY_MS, MINUTE_MS
from tests.simulation.world import World, make_nodes


def estimate_min(world, name):
    world.plane.forecast._rested_s = 0
    moment = world.show(name).estimated_start_at
    return moment and round((to_ms(moment) - world.now_ms) / MINUTE_MS)


def test_time_limits_give_the_starts_that_follow():
    world = World(make_nodes(2, 4))
    limits = {"a": (4, "30m"), "b": (4, "2h"), "c": (4, "1h"), "d": (2, "3h"), "e": (4, "1h")}
    for name, (gpus, limit) in limits.items():
        world.job(name, gpus=gpus, time_limit=limit)
    began_ms, estimates = world.now_ms, {name: estimate_min(world, name) for name in limits}
    assert estimates == {"a": None, "b": None, "c": 30, "d": 90, "e": 120}
    world.advance(DAY_MS)
    assert {name: round((to_ms(world.show(name).started_at) - began_ms) / MINUTE_MS) for name in "cde"} == {
        name: estimates[name] for name in "cde"
    }


def test_earlier_runs_of_a_command_say_how_long_it_takes_until_it_overruns():
    world = World(make_nodes(1, 1))
    world.job("yesterday", work_s=600)
    world.advance(DAY_MS)
    world.job("today", time_limit="5h"), world.job("next")
    assert estimate_min(world, "next") == 10
    world.advance(11 * MINUTE_MS)
    assert estimate_min(world, "next") == 289


def test_behind_work_with_no_known_end_it_is_unknown_but_an_eviction_has_its_grace():
    world = World(make_nodes(1, 1))
    world.job("endless", grace="5m", save_s=None), world.job("behind")
    assert estimate_min(world, "behind") is None
    world.job("urgent", priority="high")
    assert (estimate_min(world, "urgent"), estimate_min(world, "behind")) == (5, None)
