"""Clients that stall, against a gateway whose patience is shortened."""

import asyncio

import pytest

from gpupool.gateway import limits
from gpupool.gateway.clients.connections import Connections
from tests.gateway.rig import error_of, raw_request, read_response
from tests.gateway.stand_ins import STREAM_HEAD, chunk
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_a_body_that_stalls_or_breaks_midway_is_refused(hasty_rig):
    replica = hasty_rig.serve_one()
    stalled = hasty_rig.send(raw_request("POST", headers=["Content-Length: 9"], body=b"half"))
    broken = hasty_rig.send(raw_request("POST", headers=["Transfer-Encoding: chunked"], body=chunk(b"half")))
    hasty_rig.catch_up()
    broken.sendall(b"not a size\r\n")
    assert error_of(read_response(stalled)) == (408, "body_timeout")
    assert error_of(read_response(broken)) == (400, "invalid_body")
    assert replica.calls == []


def test_a_client_that_stops_reading_loses_its_place_on_the_replica(hasty_rig):
    def flood(call):
        call.send(STREAM_HEAD)
        while True:
            call.send(chunk(bytes(limits.MIB)))

    replica = hasty_rig.serve_one(flood)
    hasty_rig.send(raw_request())
    eventually(lambda: replica.calls and not replica.open, "the replica's connection to close")
    hasty_rig.wait_for_load(0)


def test_only_connections_that_are_idle_time_out(monkeypatch):
    class Caller:
        def drop(self):
            connections.open.remove(self)
            del connections.idle_since_s[self]

    async def play():
        nonlocal connections
        connections = Connections()
        idle, busy, late = Caller(), Caller(), Caller()
        connections.add(idle)
        connections.add(busy)
        del connections.idle_since_s[busy]
        await asyncio.sleep(0.02)
        connections.add(late)
        async with asyncio.timeout(30):
            while connections.open != {busy}:
                await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        assert connections.open == {busy}

    connections = None
    monkeypatch.setattr(limits, "IDLE_CLIENT_TIMEOUT_S", 0.05)
    asyncio.run(play())
