"""What a running gateway tallies, and tells of its traffic."""

import http.client
import json
import time
from collections import Counter

import pytest

from gpupool.gateway.links import messages
from gpupool.gateway.process import ensure_gateway, stop_gateway
from tests.gateway.rig import CHAT, MODEL, QUESTION, raw_request, read_response
from tests.gateway.stand_ins import (
    LAST_CHUNK,
    STREAM_HEAD,
    HeldStream,
    chunk,
    error,
    event,
    sends,
    usage,
    whole_with_usage,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

TOKEN = event(choices=[{"delta": {"content": "word"}}])
USAGE = event(choices=[], usage=usage(7, 3))
DONE = b"data: [DONE]\n\n"


def begin_stream(rig, replica, version="1.1"):
    """The client's response and the replica's call, with one token passed between them."""
    replica.answer = sends(STREAM_HEAD + chunk(TOKEN))
    body = json.dumps({**QUESTION, "stream": True}).encode()
    connection = rig.send(raw_request("POST", CHAT, [f"Content-Length: {len(body)}"], body, version))
    response = rig.own(read_response(connection))
    assert response.read(len(TOKEN)) == TOKEN
    return connection, response, replica.calls[-1]


def test_tokens_are_tallied_and_the_usage_event_reaches_only_those_who_ask(rig):
    observer = rig.observer()
    events = TOKEN * 3 + USAGE + DONE
    replica = rig.serve_one(sends(STREAM_HEAD + chunk(events) + LAST_CHUNK))
    streamed = {**QUESTION, "stream": True}
    assert rig.client.post(CHAT, json=streamed).content == TOKEN * 3 + DONE
    assert (
        rig.client.post(CHAT, json={**streamed, "stream_options": {"include_usage": True}}).content == events
    )

    sized_head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n"
    replica.answer = sends(sized_head % len(events) + events)
    assert rig.client.post("/endpoints/chat/v1/completions", json=streamed).content == TOKEN * 3 + DONE

    replica.answer = sends(whole_with_usage(100, 20))
    rig.client.post("/v1/embeddings", json={"model": MODEL}, headers={"Accept-Encoding": "gzip"})
    rig.client.post("/endpoints/chat/plain", json=streamed, headers={"Accept-Encoding": "gzip"})
    assert [call.headers.get_all("Accept-Encoding") for call in replica.calls[3:]] == [["identity"], ["gzip"]]
    assert replica.calls[4].json() == streamed

    assert observer.wait_for_totals(rig.key.id, 5) == (5, 0, 0, 121, 29)
    [owner] = {(tally.project, tally.endpoint) for tally in observer.tallies(rig.key.id)}
    assert owner == ("product", "chat")
    assert isinstance(observer.messages[0], messages.Loads)


@pytest.mark.parametrize("version", ["1.1", "1.0"])
def test_a_stream_is_relayed_exactly_however_its_chunks_and_events_line_up(rig, version):
    replica = rig.serve_one()
    _, response, call = begin_stream(rig, replica, version)
    # The second half of this chunk looks like a whole one.
    lookalike = chunk(chunk(TOKEN)[:-2])
    size_line_end = lookalike.index(b"\n") + 1
    writes = [
        *[chunk(TOKEN)] * 2,
        *(lookalike[:size_line_end], lookalike[size_line_end:]),
        *(chunk(TOKEN)[:1], chunk(TOKEN)[1:]),
        *(chunk(USAGE[:-12]), chunk(USAGE[-12:])),
        chunk(DONE) + LAST_CHUNK,
    ]
    for data in writes:
        call.send(data)
        rig.catch_up()
    assert response.read() == TOKEN * 2 + chunk(TOKEN)[:-2] + TOKEN + DONE


def test_every_way_of_ending_is_in_the_tally_and_the_pulse(rig):
    observer = rig.observer()
    replica = rig.serve_one()

    connection, response, call = begin_stream(rig, replica)
    for _ in range(2):
        call.send(chunk(TOKEN))
        assert response.read(len(TOKEN)) == TOKEN
    response.close()
    connection.close()

    _, response, call = begin_stream(rig, replica)
    call.hang_up()
    with pytest.raises(http.client.IncompleteRead):
        response.read()

    # As OpenAI's client does, this one leaves at the last event.
    connection, response, call = begin_stream(rig, replica)
    call.send(chunk(USAGE + DONE))
    assert response.read(len(DONE)) == DONE
    response.close()
    connection.close()

    replica.answer = sends(error(500))
    assert rig.ask().status_code == 500
    assert rig.client.post(CHAT, json={"model": "other"}).status_code == 404

    assert observer.wait_for_totals(rig.key.id, 4) == (4, 2, 2, 7, 3 + 1 + 3)

    def statuses():
        return sum((Counter(pulse.statuses) for pulse in observer.pulses(rig.endpoint_id)), Counter())

    eventually(lambda: statuses().total() == 5, "the pulses")
    assert statuses() == {499: 1, 502: 1, 200: 1, 500: 1, 404: 1}
    pulses = observer.pulses(rig.endpoint_id)
    timed = [
        sum(sum(getattr(pulse, name).steps.values()) for pulse in pulses)
        for name in ("queue_wait", "first_token", "latency")
    ]
    assert (timed, sum(pulse.output_tokens for pulse in pulses)) == ([4, 3, 1], 7)


def test_a_wait_that_ends_without_a_replica_is_timed_too(rig):
    observer = rig.observer()
    rig.serve(queue_timeout_ms=200)
    assert rig.ask().status_code == 503
    rig.serve()
    leaver = rig.send(raw_request())
    rig.catch_up()
    leaver.close()
    eventually(lambda: sum(sum(each.statuses.values()) for each in observer.pulses(rig.endpoint_id)) == 2)
    waits = [pulse.queue_wait for pulse in observer.pulses(rig.endpoint_id)]
    assert sum(sum(each.steps.values()) for each in waits) == 2
    assert sum(each.total_ms for each in waits) > 190


def test_pulses_tell_of_open_requests_and_end_with_an_empty_one(rig):
    observer, stream = rig.observer(), HeldStream()
    rig.serve(rig.replica("bad", sends(error(503))), rig.replica(answer=stream), max_concurrency=1)
    rig.open_stream()
    rig.send(raw_request())
    eventually(lambda: (1, 1) in [(each.in_flight, each.queued) for each in observer.pulses(rig.endpoint_id)])
    stream.release()
    eventually(lambda: observer.of(messages.Pulses)[-1].by_endpoint_id == {}, "the last pulse")
    assert sum(pulse.retries for pulse in observer.pulses(rig.endpoint_id)) == 2


def test_usage_outlives_a_crash_and_a_stop_and_is_sent_unchanged_until_it_is_booked(own_rig):
    rig = own_rig
    replica = rig.serve_one(sends(whole_with_usage(100, 20)))
    deaf = rig.observer(books=False)
    rig.ask()
    [first] = eventually(deaf.batches)
    rig.link.close()
    rig.worker().kill()

    assert read_response(rig.send(raw_request())).status == 200
    begin_stream(rig, replica)
    stop_gateway(rig.folder)
    ensure_gateway(rig.folder, "127.0.0.1", 0)
    observer = rig.observer()
    assert observer.wait_for_totals(rig.key.id, 3) == (3, 0, 1, 100, 21)
    assert observer.batches()[0] == first
    assert [(each.spool, each.serial) for each in observer.batches()] == [(first.spool, 1), (first.spool, 2)]
    assert first.tallies[0].last_ms == pytest.approx(time.time() * 1000, abs=120_000)
    assert (rig.folder / "gateway.log").read_text().count("\n") == 1
