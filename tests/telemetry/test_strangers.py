"""Promise 1, as the readings show it."""

from gpupool.ledger.record.facts import StrangerFact
from tests.simulation.world import BEGINNING_MS
from tests.telemetry.rig import BUSY, IDLE, MeasuredWorld, process

POLICY = {"guarantees": {"prod": {"gpus": 1}}}
WORDS = "process 4242 of Unix user eve on GPU 0 of n0"


def with_process(**known):
    return BUSY | {"processes": (process(**known),)}


def breaches(world):
    """In seconds."""
    return [
        ((span.start_ms - BEGINNING_MS) / 1000, span.end_ms and (span.end_ms - BEGINNING_MS) / 1000)
        for span in world.store.spans(0, 2**60)
        if isinstance(span.fact, StrangerFact)
    ]


def test_a_stranger_is_an_event_a_warning_a_mark_and_a_span():
    world = MeasuredWorld(policy=POLICY)
    world.measure(10)
    world.doing = {("n0", 0): with_process(), ("n0", 1): with_process()}
    world.measure(30)
    assert [event.message for event in world.events("breach")] == [
        f"a stranger is on a guaranteed GPU: {WORDS}"
    ]
    assert world.telemetry.warnings() == [f"guarantee prod is breached by {WORDS}"]
    assert [gpu.has_stranger for gpu in world.gpus().gpus] == [True, False]
    assert breaches(world) == [(10, None)]
    world.doing["n0", 0] = IDLE
    world.measure(10)
    assert (world.telemetry.warnings(), world.gpus().gpus[0].has_stranger) == ([], False)
    world.measure(50)
    assert breaches(world) == [(10, 40)]
    assert not world.verify().passed


def test_one_that_comes_and_goes_is_one_breach():
    world = MeasuredWorld(policy=POLICY)
    for doing in [with_process(), IDLE] * 5:
        world.doing["n0", 0] = doing
        world.measure(10)
    world.measure(60)
    assert (breaches(world), len(world.events("breach"))) == ([(0, 90)], 1)


def test_the_guarantees_own_work_is_none_even_in_readings_that_come_after_its_end():
    world = MeasuredWorld(policy=POLICY)
    world.job("own", guarantee="prod", work_s=100)
    world.doing["n0", 0] = with_process(run_id=world.show("own").runs[0].id)
    world.measure(50)
    backlog = world.buffer(50)
    world.restart()
    world.settle()
    assert world.show("own").state == "succeeded"
    world.telemetry.sink.take("n0", backlog, False)
    assert breaches(world) == []


def test_another_job_is_named():
    world = MeasuredWorld(policy=POLICY)
    world.job("greedy")
    world.doing["n0", 0] = with_process(run_id=world.show("greedy").runs[0].id)
    world.measure(10)
    assert "process 4242 of Unix user eve, from greedy, on GPU 0 of n0" in world.events("breach")[0].message


def test_a_victim_may_take_a_moment_to_vanish():
    world = MeasuredWorld(gpus=1)
    world.job("victim")
    world.doing["n0", 0] = with_process(run_id=world.show("victim").runs[0].id)
    world.measure(60)
    world.apply({"kind": "pool", **POLICY})
    world.measure(30)
    assert (world.show("victim").state, breaches(world)) == ("waiting", [])
    world.measure(30)
    assert breaches(world) == [(100, None)]


def test_one_that_came_and_went_while_the_control_plane_was_away_is_on_record():
    world = MeasuredWorld(policy=POLICY)
    backlog = world.buffer(20)
    world.doing["n0", 0] = with_process()
    backlog += world.buffer(30)
    world.doing = {}
    backlog += world.buffer(60)
    world.restart()
    world.telemetry.sink.take("n0", backlog, False)
    assert breaches(world) == [(20, 50)]


def test_a_breach_outlasts_a_restart_and_ends_with_the_last_reading_of_it():
    world = MeasuredWorld(policy=POLICY)
    world.doing["n0", 0] = with_process()
    world.measure(20)
    world.restart()
    world.measure(20)
    assert (breaches(world), len(world.events("breach"))) == ([(0, None)], 1)
    world.restart()
    world.measure(120, silent=["n0"])
    assert breaches(world) == [(0, 40)]
