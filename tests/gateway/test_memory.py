"""Many callers at once, none of them in a hurry."""

import resource
import select
from pathlib import Path

import psutil
import pytest

from gpupool.gateway import limits
from tests.gateway.conftest import HASTY_LIMITS
from tests.gateway.rig import raw_request, read_response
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


def test_at_the_limit_of_connections_an_idle_one_makes_way_and_no_busy_one(hasty_rig):
    rig = hasty_rig
    rig.serve(max_queue=100)
    rig.client.close()
    busy = [rig.send(raw_request()) for _ in range(HASTY_LIMITS["MAX_CONNECTIONS"] - 1)]
    rig.wait_for_load(len(busy))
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
    rig.serve(max_queue=10_000, queue_timeout_ms=600_000)
    body = bytes(limits.MAX_HELD_BYTES_PER_ENDPOINT // 3)
    for _ in range(3):
        rig.send(raw_request("POST", headers=[f"Content-Length: {len(body)}"], body=body))
    rig.wait_for_load(3)

    waiting = [rig.send(raw_request()) for _ in range(limits.MAX_CONNECTIONS - 600)]
    rig.wait_for_load(3 + len(waiting))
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
