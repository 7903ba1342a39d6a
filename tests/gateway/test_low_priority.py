"""Requests of low-priority keys, beside production's."""

import asyncio
import dataclasses
import http.client
import threading
from contextlib import closing

import pytest

from gpupool.domain.wire.routes import EndpointRoute, Routes
from gpupool.domain.wire.traffic import low_load_id
from gpupool.gateway import limits
from gpupool.gateway.routing_table import RoutingTable
from gpupool.runner.lifeline_protocol import READY
from tests.gateway.rig import KEY, error_of, key_route, raw_request, read_response
from tests.gateway.stand_ins import HeldStream, Replica, error, whole
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

LOW = "gpupool_key_low"


def serve(rig, *replicas, **settings):
    low = dataclasses.replace(key_route(LOW), is_low_priority=True)
    rig.publish([rig.endpoint(*replicas, **{"queue_timeout_ms": 60_000} | settings)], [rig.key, low])
    eventually(lambda: all(replica.lifeline.is_held for replica in replicas), "the lifelines")
    rig.catch_up()


def send(rig, key, path="", **request):
    connection = rig.send(
        raw_request(target=f"/endpoints/chat/{path}", **request).replace(KEY.encode(), key.encode())
    )
    rig.catch_up()
    return connection


def wait_for_loads(rig, production, low):
    def loads():
        return rig.load(), rig.link.loads().get(low_load_id(rig.endpoint_id), 0)

    eventually(lambda: loads() == (production, low), "the loads")


def held_replica(rig):
    """It answers nothing until the event is set."""
    may_answer = threading.Event()
    return rig.replica(answer=lambda call: may_answer.wait(60) and call.send(whole(b"done"))), may_answer


def targets(rig, replica, count):
    eventually(lambda: len(replica.calls) >= count, f"{count} calls")
    rig.catch_up()
    return [call.target for call in replica.calls]


def test_they_have_a_queue_of_their_own_that_is_served_last(rig):
    serve(rig, max_queue=2)
    waiting = [send(rig, LOW, f"low{index}") for index in range(2)]
    assert error_of(read_response(send(rig, LOW))) == (429, "queue_full")
    waiting += [send(rig, KEY, f"production{index}") for index in range(2)]
    wait_for_loads(rig, 2, 2)
    replica = rig.replica()
    serve(rig, replica, max_concurrency=1)
    assert [read_response(connection).status for connection in waiting] == [200] * 4
    assert targets(rig, replica, 4) == ["/production0", "/production1", "/low0", "/low1"]
    wait_for_loads(rig, 0, 0)


@pytest.mark.parametrize(("settings", "taken"), [({"target_concurrency": 2}, 2), ({"max_concurrency": 4}, 3)])
def test_they_fill_a_replica_only_to_its_target_and_leave_room_under_its_limit(rig, settings, taken):
    replica, may_answer = held_replica(rig)
    serve(rig, replica, **settings)
    waiting = [*(send(rig, LOW, "low") for _ in range(6)), send(rig, KEY, "production")]
    assert sorted(targets(rig, replica, taken + 1)) == ["/low"] * taken + ["/production"]
    may_answer.set()
    assert [read_response(connection).read() for connection in waiting] == [b"done"] * 7
    assert len(replica.calls) == 7


def test_production_displaces_the_youngest_at_once_which_then_goes_again_unnoticed(rig):
    replica, may_answer = held_replica(rig)
    serve(rig, replica, max_concurrency=3, max_queue=1)
    waiting = []
    for count, (key, path) in enumerate([(LOW, "old"), (LOW, "young"), (KEY, "a"), (KEY, "b")], 1):
        waiting.append(send(rig, key, path))
        assert targets(rig, replica, count)[-1] == f"/{path}"
    may_answer.set()
    assert [read_response(connection).read() for connection in waiting] == [b"done"] * 4
    assert targets(rig, replica, 5)[4:] == ["/young"]
    assert not rig.link.health().suspected
    wait_for_loads(rig, 0, 0)


@pytest.mark.parametrize(("gateways", "shares"), [(1, (4, 12)), (2, (2, 6)), (12, (1, 1))])
def test_each_of_several_gateways_has_its_whole_share_for_production(gateways, shares):
    async def count_places(replica):
        table = RoutingTable(lambda health: None)
        route = EndpointRoute("id", "chat", "product", (), (replica.route,), 1, 1000, 12, 4)
        table.apply(Routes((route,), (), gateways))
        await table.wait_for_first_contact(30)
        endpoint = table.endpoint_named(key_route(KEY), "chat")
        low = list(iter(lambda: endpoint.lease_now(is_low=True), None))
        return len(low), len(list(iter(endpoint.lease_now, None)))

    with closing(Replica("one", state=READY)) as replica:
        assert asyncio.run(count_places(replica)) == shares


def test_a_displaced_stream_is_cut_and_never_looks_whole(rig):
    stream = HeldStream()
    serve(rig, rig.replica(answer=stream), max_concurrency=1)
    low = read_response(send(rig, LOW))
    assert low.read(5) == b"first"
    production = rig.open_stream()
    with pytest.raises(http.client.IncompleteRead):
        low.read()
    stream.release()
    assert production.read() == b"last"


def test_a_failed_one_is_tried_on_another_replica(rig):
    serve(rig, rig.replica("bad", lambda call: call.send(error(503))), rig.replica("good"))
    assert [read_response(send(rig, LOW)).read() for _ in range(2)] == [b"good"] * 2


def test_their_bodies_leave_production_its_whole_budget(rig):
    def post(key, size_bytes):
        connection = send(rig, key, method="POST", headers=[f"Content-Length: {size_bytes}"])
        connection.sendall(bytes(size_bytes))
        return connection

    serve(rig)
    too_long = send(rig, LOW, method="POST", headers=[f"Content-Length: {limits.MAX_HELD_LOW_BYTES + 1}"])
    assert error_of(read_response(too_long)) == (413, "body_too_large")
    post(LOW, limits.MAX_HELD_LOW_BYTES)
    wait_for_loads(rig, 0, 1)
    refused = send(rig, LOW, method="POST", headers=["Content-Length: 1"], body=b"x")
    assert error_of(read_response(refused)) == (429, "gateway_full")
    for _ in range(2):
        post(KEY, limits.MAX_HELD_BYTES_PER_ENDPOINT // 2)
    wait_for_loads(rig, 2, 1)


def test_a_flood_gets_only_its_share_of_the_connections(rig):
    serve(rig, max_queue=10_000)
    share = int(limits.MAX_CONNECTIONS * limits.LOW_SHARE)
    for _ in range(share):
        rig.send(raw_request().replace(KEY.encode(), LOW.encode()))
    wait_for_loads(rig, 0, share)
    assert error_of(read_response(send(rig, LOW))) == (429, "gateway_full")
    send(rig, KEY)
    wait_for_loads(rig, 1, share)
