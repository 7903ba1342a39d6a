"""Many callers at once, none of them in a hurry."""

import resource
import select
import socket
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from gpupool.gateway import limits
from gpupool.runner.lifeline_protocol import READY
from tests.gateway.conftest import HASTY_LIMITS
from tests.gateway.rig import KEY, error_of, key_route, raw_request, read_response
from tests.gateway.stand_ins import Lifeline, route_to
from tests.support.needs import missing
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def has_ended(connection):
    poll = select.poll()
    poll.register(connection, select.POLLRDHUP)
    return bool(poll.poll(0))


def deaf_replica(rig):
    """The kernel takes its connections and their requests, and nothing answers."""
    listener = rig.own(socket.create_server(("127.0.0.1", 0), backlog=limits.MAX_CONNECTIONS))
    lifeline = rig.own(Lifeline("secret", READY))
    return SimpleNamespace(route=route_to(listener.getsockname()[1], lifeline), lifeline=lifeline)


def assert_turned_away(connection):
    refused = read_response(connection)
    assert error_of(refused) == (429, "gateway_full")
    assert (refused.headers["Retry-After"], refused.headers["Connection"]) == ("1", "close")


def test_queues_leave_half_of_the_connections_to_other_endpoints(hasty_rig):
    rig = hasty_rig
    warm = replace(rig.endpoint(rig.replica("warm")), id="warm", name="warm")
    cold = replace(rig.endpoint(), id="cold", name="cold")
    rig.publish([rig.endpoint(max_queue=100), warm, cold], [key_route(KEY, endpoint=None)])
    queued = [rig.send(raw_request()) for _ in range(HASTY_LIMITS["MAX_CONNECTIONS"] // 2)]
    rig.wait_for_load(len(queued))
    assert_turned_away(rig.send(raw_request()))
    assert rig.client.get("/endpoints/warm/").text == "warm"

    for _ in range(limits.ASSURED_QUEUE):
        rig.send(raw_request(target="/endpoints/cold/"))
    eventually(lambda: rig.link.loads().get("cold") == limits.ASSURED_QUEUE, "the cold endpoint's load")
    assert_turned_away(rig.send(raw_request(target="/endpoints/cold/")))


def test_at_the_limit_of_connections_an_idle_one_makes_way_and_no_busy_one(hasty_rig):
    rig = hasty_rig
    rig.serve(deaf_replica(rig))
    rig.client.close()
    busy = [rig.send(raw_request()) for _ in range(HASTY_LIMITS["MAX_CONNECTIONS"] - 1)]
    rig.wait_for_load(len(busy))
    assert_turned_away(rig.send(raw_request()))
    idle, newcomer = rig.send(b""), rig.send(raw_request(target="/healthz"))
    assert read_response(newcomer).status == 200
    assert has_ended(idle)
    assert not any(map(has_ended, busy))


def test_every_budget_filled_at_once_stays_under_200_mb(own_rig):
    rig = own_rig
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most_files < 2 * limits.MAX_CONNECTIONS:
        missing("needs a higher limit of open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    max_queued = int(limits.MAX_CONNECTIONS * limits.QUEUED_SHARE)
    in_flight = limits.MAX_CONNECTIONS - max_queued - 510
    rig.serve(deaf_replica(rig), max_queue=10_000, queue_timeout_ms=600_000, max_concurrency=in_flight)
    waiting = [rig.send(raw_request()) for _ in range(in_flight)]
    rig.wait_for_load(in_flight)
    body = bytes(limits.MAX_HELD_BYTES_PER_ENDPOINT // 3)
    for _ in range(3):
        rig.send(raw_request("POST", headers=[f"Content-Length: {len(body)}"], body=body))
    rig.wait_for_load(in_flight + 3)

    waiting += [rig.send(raw_request()) for _ in range(max_queued - 3)]
    rig.wait_for_load(in_flight + max_queued)
    assert_turned_away(rig.send(raw_request()))
    half_a_head = b"GET / HTTP/1.1\r\n" + b"X-Slow: %b\r\n" % (b"x" * 400) * 75
    slow = [rig.send(half_a_head) for _ in range(500)]
    kept = limits.MAX_BUFFERED_BYTES // len(half_a_head)
    eventually(lambda: sum(map(has_ended, slow)) >= len(slow) - kept, "the largest holders to be dropped")
    assert not any(map(has_ended, waiting))

    # Other endpoints could hold the rest of the bodies' budget.
    unused_bytes = limits.MAX_HELD_BYTES - limits.MAX_HELD_BYTES_PER_ENDPOINT
    assert peak_bytes(rig.worker()) + peak_bytes(psutil.Process(rig.gateway.pid)) + unused_bytes < 200e6


def test_a_burst_of_long_prompts_is_not_taken_for_slow_callers(rig):
    rig.serve(max_queue=1000)
    body = bytes(limits.READ_BYTES - 1000)
    callers = [rig.send(b"") for _ in range(limits.MAX_BUFFERED_BYTES // len(body) + 50)]
    assert read_response(rig.send(raw_request(target="/healthz"))).status == 200
    worker = rig.worker()
    worker.suspend()
    try:
        for caller in callers:
            caller.sendall(raw_request("POST", headers=[f"Content-Length: {len(body)}"], body=body))
    finally:
        worker.resume()
    rig.wait_for_load(len(callers))
