"""Usage on its way to the control plane, through long outages and bad disks."""

import asyncio
import subprocess
import sys

import pytest

from gpupool.domain.wire.traffic import Tally
from gpupool.gateway.counting import outbox
from gpupool.gateway.counting.outbox import Outbox
from gpupool.gateway.counting.spool import MAX_BATCH_TALLIES, Spool, SpoolError
from gpupool.gateway.links import messages
from tests.gateway.observer import totals

MINUTE_MS = 60_000


def tally(at_ms):
    return Tally("key", "product", "chat", at_ms, at_ms, 1, 0, 0, 10, 2)


def empty_out(spool):
    batches = []
    while batch := spool.advance([], batches[-1] if batches else None):
        batches.append(batch)
    return batches


def test_days_of_outage_add_up_by_minute_and_leave_in_order_in_bounded_batches(tmp_path):
    spool, minutes = Spool(tmp_path / "spool.db"), 3 * 24 * 60
    first = spool.advance([tally(0)], None)
    for second in (10, 40):
        assert (
            spool.advance([tally(each * MINUTE_MS + second * 1000) for each in range(minutes)], None) == first
        )
    spool.close()

    batches = empty_out(Spool(tmp_path / "spool.db"))
    assert batches[0] == first
    assert [batch.serial for batch in batches] == list(range(1, len(batches) + 1))
    assert max(len(batch.tallies) for batch in batches) == MAX_BATCH_TALLIES
    assert [each for batch in batches[1:] for each in batch.tallies] == [
        Tally("key", "product", "chat", each * MINUTE_MS + 10_000, each * MINUTE_MS + 40_000, 2, 0, 0, 20, 4)
        for each in range(minutes)
    ]


def test_a_damaged_spool_is_set_aside_and_starts_over_under_another_name(tmp_path, caplog):
    spool = Spool(tmp_path / "spool.db")
    before = spool.advance([tally(0)], None)
    spool.close()
    (tmp_path / "spool.db").write_bytes(b"not a database" * 1000)
    with pytest.raises(SpoolError):
        spool.advance([tally(1)], None)
    after = spool.advance([tally(1)], None)
    assert (after.spool != before.spool, after.serial, after.tallies) == (True, 1, (tally(1),))
    assert (tmp_path / "spool.damaged").exists()
    assert "damaged" in caplog.text


_FILL_THE_DISK = """
import resource, sys
from pathlib import Path
from gpupool.domain.wire.traffic import Tally
from gpupool.gateway.counting.spool import Spool, SpoolError
spool = Spool(Path(sys.argv[1]))
tallies = [Tally("key", "product", "chat", n * 60_000, n * 60_000, 1) for n in range(3000)]
spool.advance(tallies[:1], None)
resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, resource.RLIM_INFINITY))
try:
    spool.advance(tallies[1:], None)
except SpoolError:
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    spool.advance(tallies[1:], None)
else:
    sys.exit("the write went through")
"""


@pytest.mark.slow
def test_a_write_that_runs_out_of_room_changes_nothing(tmp_path):
    subprocess.run([sys.executable, "-c", _FILL_THE_DISK, tmp_path / "spool.db"], check=True)
    batches = empty_out(Spool(tmp_path / "spool.db"))
    assert [each.requests for batch in batches for each in batch.tallies] == [1] * 3000


class ControlPlane:
    def __init__(self):
        self.is_up = False
        self.batches = []

    def __bool__(self):
        return self.is_up

    def send(self, message):
        self.batches.append(message.batch)


@pytest.fixture
def hasty_outbox(monkeypatch):
    for name in ("FLUSH_S", "RETRY_S", "RESEND_S"):
        monkeypatch.setattr(outbox, name, 0.01)
    monkeypatch.setattr(outbox, "MAX_UNSPOOLED_TALLIES", 10)


async def until(probe):
    async with asyncio.timeout(30):
        while not probe():
            await asyncio.sleep(0.005)


def add_minutes(box, minutes):
    for minute in minutes:
        box.tally_for("key", "product", "chat", minute * MINUTE_MS).requests += 1


@pytest.mark.usefixtures("hasty_outbox")
def test_without_a_disk_usage_stays_bounded_and_still_reaches_the_control_plane(tmp_path, caplog):
    async def play():
        control_plane = ControlPlane()
        box = Outbox(Spool(tmp_path / "later" / "spool.db"), control_plane)
        add_minutes(box, range(100))
        control_plane.is_up = True
        await until(lambda: len(control_plane.batches) >= 2)
        first, again, *_ = control_plane.batches
        assert first == again
        assert first.tallies == (Tally("key", "product", "chat", 0, 99 * MINUTE_MS, 100),)

        control_plane.is_up = False
        box.confirm(messages.Booked(first.spool, first.serial))
        add_minutes(box, range(5))
        (tmp_path / "later").mkdir()
        await box.close()

    asyncio.run(play())
    [spooled] = empty_out(Spool(tmp_path / "later" / "spool.db"))
    assert (len(spooled.tallies), totals(spooled.tallies)[0]) == (5, 5)
    assert caplog.text.count("cannot be spooled") == 1


@pytest.mark.usefixtures("hasty_outbox")
def test_the_next_batch_waits_for_the_right_confirmation(tmp_path):
    async def play():
        control_plane = ControlPlane()
        control_plane.is_up = True
        box = Outbox(Spool(tmp_path / "spool.db"), control_plane)
        add_minutes(box, [0])
        await until(lambda: control_plane.batches)
        first = control_plane.batches[0]
        add_minutes(box, [0, 0])
        box.confirm(messages.Booked("another spool", first.serial))
        box.confirm(messages.Booked(first.spool, first.serial + 1))
        await until(lambda: len(control_plane.batches) >= 5)
        assert all(batch == first for batch in control_plane.batches)

        box.confirm(messages.Booked(first.spool, first.serial))
        await until(lambda: control_plane.batches[-1] != first)
        second = control_plane.batches[-1]
        assert (second.serial, totals(second.tallies)[0]) == (first.serial + 1, 2)
        box.confirm(messages.Booked(second.spool, second.serial))
        await box.close()

    asyncio.run(play())
    assert empty_out(Spool(tmp_path / "spool.db")) == []
