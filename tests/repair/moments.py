"""Short ways to set a scene in a simulated fleet, and to read what became of it."""

from gpupool.domain.units import MINUTE_MS


def running(world, name, **spec):
    """Returns the nodes that the job has."""
    world.job(name, **{"gpus": 8} | spec)
    world.until(lambda: world.where(name), MINUTE_MS)
    world.advance(10_000)
    return world.where(name)


def said(world, kind, subject=None):
    return [one.message for one in world.events(kind) if subject in (None, one.subject)]


def step_of(world, name):
    repair = world.pool.repairs.get(name)
    return repair and str(repair.step)


def is_all_in_service(world):
    return not world.pool.repairs and set(world.node_states().values()) <= {"ready", "spare"}


def hours(world):
    if world.engine.cluster:
        world.plane.catch_up_books()
    assert world.verify().passed
    return world.usage().gpu_hours


def guarantee(gpus, block):
    return {
        "teams": {"product": {"projects": ["chat", "default"], "max_priority": "serving"}},
        "guarantees": {"prod": {"project": "chat", "gpus": gpus, "block": block}},
    }
