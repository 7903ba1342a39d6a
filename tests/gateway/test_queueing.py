"""Requests that arrive while no replica is ready, or none has room."""

import dataclasses
import threading
import time

import pytest

from gpupool.gateway import limits
from gpupool.runner.lifeline_protocol import READY, UNREADY
from tests.gateway.rig import KEY, error_of, key_route, raw_request, read_response
from tests.gateway.stand_ins import HeldStream, error, whole
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def enqueue(rig, target="/endpoints/chat/"):
    connection = rig.send(raw_request(target=target))
    rig.catch_up()
    return connection


def test_waiting_requests_are_load_and_are_served_in_order_by_the_first_replica(rig):
    rig.serve()
    waiting = [enqueue(rig, f"/endpoints/chat/{index}") for index in range(5)]
    rig.wait_for_load(5)
    replica = rig.replica()
    rig.serve(replica)
    assert [read_response(connection).read() for connection in waiting] == [b"one"] * 5
    in_order_of_arrival = sorted(replica.calls, key=lambda call: replica.arrivals.index(call.connection))
    assert [call.target for call in in_order_of_arrival] == ["/0", "/1", "/2", "/3", "/4"]
    rig.wait_for_load(0)


def test_a_full_queue_is_a_429_until_a_client_leaves(rig):
    replica = rig.replica(state=UNREADY)
    rig.serve(replica, max_queue=2)
    leaver, stayer = enqueue(rig, "/endpoints/chat/leaver"), enqueue(rig, "/endpoints/chat/stayer")
    rig.wait_for_load(2)
    refused = rig.ask()
    assert (error_of(refused), refused.headers["Retry-After"]) == ((429, "queue_full"), "1")

    leaver.close()
    rig.wait_for_load(1)
    newcomer = enqueue(rig, "/endpoints/chat/newcomer")
    replica.lifeline.say(READY)
    assert [read_response(connection).status for connection in (stayer, newcomer)] == [200, 200]
    assert {call.target for call in replica.calls} == {"/stayer", "/newcomer"}
    assert max(filter(None, rig.load_history)) == 2


def test_waiting_too_long_is_a_503(rig):
    rig.serve(queue_timeout_ms=200)
    started = time.monotonic()
    refused = rig.ask()
    assert time.monotonic() - started > 0.19
    assert (error_of(refused), refused.headers["Retry-After"]) == ((503, "queue_timeout"), "5")
    rig.wait_for_load(0)


def test_stopping_the_endpoint_answers_those_who_wait(rig):
    rig.serve()
    waiting = enqueue(rig)
    rig.publish([], [key_route(KEY)])
    assert error_of(read_response(waiting)) == (404, "endpoint_not_found")


def test_a_key_revoked_while_its_request_waits_is_refused(rig):
    rig.serve()
    waiting = enqueue(rig)
    replica = rig.replica()
    rig.publish([rig.endpoint(replica)], [])
    assert error_of(read_response(waiting)) == (401, "invalid_api_key")
    assert replica.calls == []


def test_revoking_a_key_ends_its_waiting_requests_at_once_and_no_others(rig):
    rig.publish([rig.endpoint(queue_timeout_ms=600_000)], [key_route(KEY), key_route("other")])
    revoked, other = enqueue(rig), rig.send(raw_request().replace(KEY.encode(), b"other"))
    rig.wait_for_load(2)
    rig.publish([rig.endpoint()], [key_route("other")])
    assert error_of(read_response(revoked)) == (401, "invalid_api_key")
    rig.publish([rig.endpoint(rig.replica())], [key_route("other")])
    assert read_response(other).read() == b"one"


def test_a_full_replica_is_given_the_next_in_line_each_time_it_finishes_one(rig):
    may_answer = threading.Semaphore(0)
    replica = rig.replica(answer=lambda call: may_answer.acquire(timeout=60) and call.send(whole(b"done")))
    rig.serve(replica, max_concurrency=2, max_queue=3)
    waiting = [enqueue(rig, f"/endpoints/chat/{index}") for index in range(5)]
    refused = rig.ask()
    assert (error_of(refused), refused.headers["Retry-After"]) == ((429, "queue_full"), "1")
    for given in range(2, 6):
        eventually(lambda given=given: len(replica.calls) >= given)
        rig.catch_up()
        assert len(replica.calls) == given
        may_answer.release()
    may_answer.release()
    assert [read_response(connection).read() for connection in waiting] == [b"done"] * 5
    assert [call.target for call in replica.calls[2:]] == ["/2", "/3", "/4"]


def test_a_new_replica_takes_the_queue_and_a_client_that_leaves_frees_its_place(rig):
    stream = HeldStream()
    first, second = rig.replica(answer=stream), rig.replica(answer=stream)
    rig.serve(first, max_concurrency=2)
    waiting = [enqueue(rig) for _ in range(5)]
    rig.serve(first, second, max_concurrency=2)
    eventually(lambda: (len(first.calls), len(second.calls)) == (2, 2), "the new replica to fill")
    waiting[0].close()
    assert read_response(waiting[4]).read(5) == b"first"
    assert (len(first.calls), len(second.calls)) == (3, 2)
    stream.release()


def test_a_request_whose_only_replica_dies_waits_for_the_restart(rig):
    def die(call):
        replica.answer = healthy
        call.hang_up()

    replica = rig.serve_one()
    healthy, replica.answer = replica.answer, die
    connection = rig.send(raw_request())
    eventually(lambda: replica.calls and not replica.open, "the replica to die")
    replica.lifeline.say(UNREADY)
    time.sleep(0.7)
    replica.lifeline.say(READY)
    assert read_response(connection).read() == b"one"


def test_held_bodies_are_bounded_for_each_endpoint_and_in_total(rig):
    names = ["a", "b", "c"]
    endpoints = [dataclasses.replace(rig.endpoint(), id=name, name=name) for name in names]
    rig.publish(endpoints, [key_route(f"key-{name}", endpoint=name) for name in names])
    body = bytes(limits.MAX_HELD_BYTES - limits.MAX_HELD_BYTES_PER_ENDPOINT)

    def post(name, content):
        headers = [f"Content-Length: {len(content)}"]
        head = raw_request("POST", f"/endpoints/{name}/", headers).replace(
            KEY.encode(), f"key-{name}".encode()
        )
        connection = rig.send(head)
        connection.sendall(content)
        return connection

    def fill(name, size_bytes):
        held = [post(name, body) for _ in range(size_bytes // len(body))]
        eventually(lambda: rig.link.loads().get(name) == len(held), f"{name} to fill")
        return held

    held = fill("a", limits.MAX_HELD_BYTES_PER_ENDPOINT)
    assert error_of(read_response(post("a", b"x"))) == (429, "gateway_full")
    fill("b", len(body))
    assert error_of(read_response(post("c", b"x"))) == (429, "gateway_full")
    held[0].close()
    eventually(lambda: rig.link.loads()["a"] == len(held) - 1, "a client to leave")
    post("c", body)
    eventually(lambda: rig.link.loads().get("c") == 1, "the freed room to be used")


def test_bodies_that_a_replica_has_make_way_for_new_requests_and_lose_only_their_retry(rig):
    slow, other = rig.replica("slow", lambda call: None), rig.replica("other")
    rig.serve(slow)
    body = bytes(limits.MAX_HELD_BYTES_PER_ENDPOINT // 4)
    sent = []
    for _ in range(7):
        sent.append(rig.send(raw_request("PUT", headers=[f"Content-Length: {len(body)}"], body=body)))
        eventually(lambda: len(slow.calls) == len(sent), "the body to reach the replica")
    rig.serve(slow, other)
    answered, declined, broken_off, kept, *_ = slow.calls
    answered.send(whole(b"done"))
    declined.send(error(503))
    broken_off.hang_up()
    kept.hang_up()
    assert [read_response(sent[index]).read() for index in (0, 1, 3)] == [b"done", b"sorry", b"other"]
    assert error_of(read_response(sent[2])) == (502, "replica_failed")
    assert [call.body == body for call in other.calls] == [True]
