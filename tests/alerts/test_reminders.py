"""Alerts that only the passing of time brings about."""

from dataclasses import replace

from gpupool.control.alerts.reminders import Reminders
from gpupool.domain.node import NodeState
from gpupool.domain.units import DAY_MS, SECOND_MS
from tests.simulation.world import BEGINNING_MS, World, make_nodes

TERMS = {"gpus": 64, "gpu_type": "h100", "start": "2025-01-01", "end": "2026-04-01"}


def look(world, reminders):
    before = world.store.events(None, 1)[0].id
    with world.pool.changing():
        reminders.announce(world.pool)
    return [f"{one.kind} {one.subject}: {one.message}" for one in world.store.events(before, 100)]


def test_each_date_is_recalled_three_times_however_often_the_pool_restarts():
    world = World(make_nodes(1, 4), {"commitments": {"c": {**TERMS, "notice_by": "2026-02-10"}}})
    said = {}
    for day in (0, 9, 10, 11, 32, 33, 34, 39, 39.5, 40, 41, 59, 60, 61, 83, 88, 89, 89.9, 90, 91):
        world.now_ms = BEGINNING_MS + int(day * DAY_MS)
        world.restart()
        if lines := look(world, Reminders()):
            said[day] = [line.removeprefix("commitment c: ") for line in lines]
    notice, end = "notice for the commitment of 64 h100 GPUs is due", "the commitment of 64 h100 GPUs ends"
    assert said == {
        10: [f"{notice} in 30 days, on 2026-02-10 at 00:00 UTC"],
        33: [f"{notice} in 7 days, on 2026-02-10 at 00:00 UTC"],
        39: [f"{notice} in 24 hours, on 2026-02-10 at 00:00 UTC"],
        60: [f"{end} in 30 days, on 2026-04-01 at 00:00 UTC"],
        83: [f"{end} in 7 days, on 2026-04-01 at 00:00 UTC"],
        89: [f"{end} in 24 hours, on 2026-04-01 at 00:00 UTC"],
    }


def test_a_date_that_is_already_near_is_recalled_once_and_again_if_it_moves():
    world, reminders = World(make_nodes(1, 4)), Reminders()
    for end, words in (("2026-01-04", "in 3 days"), ("2026-01-21", "in 20 days")):
        world.apply({"kind": "pool", "commitments": {"c": {**TERMS, "end": end}}})
        (line,) = look(world, reminders)
        assert words in line
        assert look(world, reminders) == []


def test_a_guarantee_is_reported_once_it_has_been_short_for_a_minute_and_when_it_is_whole():
    world, reminders = World(make_nodes(2, 4), {"guarantees": {"prod": {"gpus": 8, "block": 4}}}), Reminders()

    def after(seconds, state):
        world.engine.nodes["n1"] = replace(world.engine.nodes["n1"], state=state)
        world.advance(seconds * SECOND_MS)
        return look(world, reminders)

    assert after(0, NodeState.DOWN) + after(59, NodeState.DOWN) + after(5, NodeState.READY) == []
    assert after(0, NodeState.DOWN) + after(59, NodeState.DOWN) == []
    assert after(1, NodeState.DOWN) == [
        "guarantee-short prod: the guarantee has been short for a minute: it holds 4 of its 8 GPUs"
    ]
    world.restart()
    reminders = Reminders()
    assert after(0, NodeState.DOWN) + after(120, NodeState.DOWN) == []
    assert after(1, NodeState.READY) == [
        "guarantee-whole prod: the guarantee is whole again: it holds 8 of its 8 GPUs"
    ]
    assert after(120, NodeState.READY) == []
