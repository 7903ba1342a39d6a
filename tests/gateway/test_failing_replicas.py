"""Replicas that answer with errors, die or hang while others are sound."""

import http.client
import time

import pytest

from gpupool.gateway import limits
from gpupool.runner.lifeline_protocol import DRAINING, READY, UNREADY
from tests.gateway.conftest import HASTY_LIMITS
from tests.gateway.rig import CHAT, MODEL, error_of, raw_request, read_response
from tests.gateway.stand_ins import HeldStream, error, sends, whole
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

STRIKES = limits.FAILURES_UNTIL_SET_ASIDE
PAST_A_REPORT_S = HASTY_LIMITS["REPORT_FAILING_AFTER_S"] + 0.1
PAST_PATIENCE_S = HASTY_LIMITS["UNREADY_SILENCE_S"] + 0.1


@pytest.fixture
def rig(hasty_rig):
    return hasty_rig


def never_answers(call):
    return


@pytest.mark.parametrize(
    ("method", "path", "status", "is_retried"),
    [
        ("POST", CHAT, 500, True),
        ("POST", f"/endpoints/chat{CHAT}", 500, True),
        ("GET", "/endpoints/chat/", 500, True),
        ("POST", "/endpoints/chat/", 500, False),
        ("POST", "/endpoints/chat/", 502, False),
        ("POST", "/endpoints/chat/", 503, True),
        ("PATCH", "/endpoints/chat/", 504, False),
        ("PUT", "/endpoints/chat/", 502, True),
        ("POST", CHAT, 502, True),
        ("POST", CHAT, 504, True),
        ("POST", CHAT, 501, False),
        ("POST", CHAT, 429, False),
    ],
)
def test_which_errors_are_tried_elsewhere(rig, method, path, status, is_retried):
    rig.serve(rig.replica("bad", sends(error(status))), rig.replica("good"))
    answer = rig.client.request(method, path, json={"model": MODEL})
    assert (answer.status_code, answer.text) == ((200, "good") if is_retried else (status, "sorry"))


def test_the_one_sound_replica_is_found_behind_many_that_answer_with_errors(rig):
    bad = [rig.replica("bad", sends(error(503))) for _ in range(limits.MAX_DELIVERIES + 1)]
    rig.serve(*bad, rig.replica("good"))
    assert {rig.ask().text for _ in range(5)} == {"good"}


def test_a_replicas_own_error_is_passed_on_if_the_next_gives_no_answer_at_all(rig):
    bad, dead = rig.replica("bad", sends(error(503, b"loading"))), rig.replica("dead")
    rig.serve(bad, dead)
    dead.stop_listening()
    answer = rig.ask()
    assert (answer.status_code, answer.text) == (503, "loading")


def test_a_retry_waits_for_room_ahead_of_the_queue(rig):
    stream = HeldStream()
    busy, bad = rig.replica("busy", stream), rig.replica("bad", sends(error(503)))
    rig.serve(busy, bad, max_concurrency=1, max_queue=0)
    held = rig.open_stream()
    retried = rig.send(raw_request())
    eventually(lambda: bad.calls)
    rig.catch_up()
    assert len(busy.calls) == 1
    stream.release()
    assert (held.read(), read_response(retried).read()) == (b"last", b"firstlast")


def test_a_held_error_is_passed_on_when_no_other_replica_has_room_in_time(rig):
    stream = HeldStream()
    busy, bad = rig.replica("busy", stream), rig.replica("bad", sends(error(503)))
    rig.serve(busy, bad, max_concurrency=1, queue_timeout_ms=100)
    rig.open_stream()
    began_s = time.monotonic()
    answer = rig.ask()
    assert (answer.status_code, answer.text) == (503, "sorry")
    assert time.monotonic() - began_s > 0.09
    stream.release()


def test_a_failing_replica_is_set_aside_tried_singly_and_reported_until_it_answers(rig):
    observer = rig.observer()
    bad = rig.replica("bad", sends(error(500)))
    rig.serve(bad, rig.replica("good"))
    began_s = time.monotonic()
    while not observer.failing() and time.monotonic() < began_s + 30:
        assert rig.ask().text == "good"
    most_trials = (time.monotonic() - began_s) / HASTY_LIMITS["FIRST_TRIAL_S"]
    assert STRIKES <= len(bad.calls) <= STRIKES + most_trials
    assert eventually(rig.observer().failing) == [{bad.route.run_id}]

    for state in (UNREADY, READY):
        bad.lifeline.say(state)
        rig.catch_up()
    assert observer.failing() == [{bad.route.run_id}]

    bad.answer = sends(whole(b"mended"))
    eventually(lambda: rig.ask().text == "mended", "a trial")
    eventually(lambda: observer.failing() == [{bad.route.run_id}, set()], "the report to be taken back")
    assert sorted(rig.ask().text for _ in range(4)) == ["good", "good", "mended", "mended"]


def test_bad_requests_and_leaving_replicas_raise_no_alarm(rig):
    def chokes_on(*statuses):
        by_body = dict(zip((b"poison", b"malformed"), statuses, strict=True))
        return lambda call: call.send(error(by_body[call.body]) if call.body else whole(b"sound"))

    observer = rig.observer()
    choking, strict = rig.replica(answer=chokes_on(500, 500)), rig.replica(answer=chokes_on(500, 400))
    dead, draining = rig.replica(), rig.replica()
    rig.serve(choking, strict, dead, draining)
    dead.stop_listening()
    draining.stop_listening()
    for _ in range(STRIKES):
        assert rig.client.put("/endpoints/chat/", content=b"poison").status_code == 500
    dead.lifeline.say(UNREADY)
    draining.lifeline.say(DRAINING)
    for body, status in [(b"poison", 500), (b"malformed", 400)] * 2 * STRIKES:
        assert rig.client.put("/endpoints/chat/", content=body).status_code == status
    time.sleep(PAST_A_REPORT_S)
    assert observer.failing() == []


def test_the_last_usable_replica_stays_and_a_set_aside_one_serves_when_it_is_alone(rig):
    observer = rig.observer()
    first, last = rig.replica("first"), rig.replica("last")
    rig.serve(first, last)
    first.answer = sends(error(503))
    for _ in range(2 * STRIKES):
        assert rig.ask().text == "last"
    last.stop_listening()
    last.hang_up()
    for _ in range(2 * STRIKES):
        assert rig.ask().status_code == 503
    time.sleep(PAST_A_REPORT_S)
    assert observer.failing() == [{first.route.run_id}]

    first.answer = sends(whole(b"first"))
    last.lifeline.say(UNREADY)
    assert rig.ask().text == "first"


def test_a_frozen_replica_loses_its_unanswered_requests_and_then_its_silent_streams(rig):
    stream = HeldStream()
    frozen = rig.serve_one(stream)
    begun = rig.open_stream()
    frozen.answer = never_answers
    unanswered = rig.send(raw_request())
    eventually(lambda: len(frozen.calls) == 2)
    rig.serve(frozen, rig.replica("sound"))
    frozen.lifeline.say(UNREADY)
    assert read_response(unanswered).read() == b"sound"
    with pytest.raises(http.client.IncompleteRead):
        begun.read()
    stream.release()


@pytest.mark.parametrize(("state", "has_other"), [(READY, True), (DRAINING, True), (UNREADY, False)])
def test_a_long_generation_is_left_alone(rig, state, has_other):
    slow = rig.serve_one(never_answers)
    waiting = rig.send(raw_request())
    [call] = eventually(lambda: slow.calls)
    if has_other:
        rig.serve(slow, rig.replica("other"))
    slow.lifeline.say(state)
    time.sleep(PAST_PATIENCE_S)
    call.send(whole(b"at last"))
    assert read_response(waiting).read() == b"at last"


def test_a_request_on_the_only_replica_does_not_hang_for_ever(rig):
    frozen = rig.replica(answer=never_answers)
    rig.serve(frozen, queue_timeout_ms=150)
    waiting = rig.send(raw_request())
    eventually(lambda: frozen.calls)
    frozen.lifeline.close()
    assert error_of(read_response(waiting)) == (503, "queue_timeout")
