"""The inbox and its seats, without a network."""

import pytest

from gpupool.domain.wire.agent_messages import Delivery, TaskReceipt, TaskUpdate
from gpupool.engines.protocol import LogPiece, LogSource
from gpupool.engines.slurm.carried import logs as inbox_logs
from gpupool.engines.slurm.carried.inbox import Inbox
from gpupool.engines.slurm.carried.seats import KEPT_S, Seats

MIB = 1 << 20


@pytest.fixture
def inbox(tmp_path):
    inbox = Inbox(tmp_path)
    inbox.expect("r", "alice", 1)
    yield inbox
    inbox.close()


def send(inbox, after=0, tag="a", **fields):
    update = TaskUpdate(run_id="r", rank=0, tag=tag, owner="alice", after=after, offset=after, **fields)
    return inbox.receive("n1", Delivery((update,))).tasks[0]


def log(inbox):
    return inbox.read_log(LogSource("w", "r", 0, "alice", "n1"), 0, 10 * MIB)


def test_a_delivery_whose_receipt_was_lost_is_not_taken_twice(inbox, tmp_path):
    assert send(inbox, log=b"abc", status=b"end", is_last=True) == TaskReceipt(True, 3)
    again = Inbox(tmp_path)
    assert send(again, log=b"abc", status=b"end", is_last=True) == TaskReceipt(False, 3)
    assert (log(again).data, again.statuses("r")) == (b"abc", {(0, "n1"): b"end"})
    again.close()


def test_a_task_that_is_started_again_continues_the_log_and_has_the_say(inbox):
    send(inbox, log=b"one ", status=b"first", written_ms=10)
    send(inbox, tag="b", log=b"two ", status=b"second", written_ms=30)
    send(inbox, after=4, log=b"late", status=b"first ended", written_ms=20, is_last=True)
    assert (log(inbox).data, inbox.statuses("r")) == (b"one two late", {(0, "n1"): b"second"})


def test_a_forgotten_run_stays_forgotten_and_keeps_its_log(inbox, tmp_path):
    send(inbox, log=b"a", status=b"running")
    inbox.forget("r")
    again = Inbox(tmp_path)
    assert send(again, after=1, log=b"b", status=b"end", is_last=True).is_taken
    assert (log(again).data, again.statuses("r"), inbox.statuses("r")) == (b"ab", {}, {})
    again.close()


def test_only_the_end_of_a_long_log_is_kept(inbox, monkeypatch):
    monkeypatch.setattr(inbox_logs, "KEPT_LOG_BYTES", MIB)
    for number in range(3):
        send(inbox, after=number * MIB, log=b"%d" % number * MIB)
    assert log(inbox) == LogPiece(2 * MIB, b"2" * MIB)


@pytest.mark.parametrize(
    ("start_s", "end_s", "gpus"),
    [(100, 150, (0,)), (103, 103, (0,)), (155, 400, (1, 2)), (500, None, (3,)), (300, 400, None)],
    ids=["first run", "clock behind", "requeued", "late prolog", "no record"],
)
def test_each_run_of_a_job_has_its_own_seats(inbox, start_s, end_s, gpus):
    for at_s, indices in ((100, (0,)), (157, (1, 2)), (560, (3,))):
        inbox.seats.note("7", "n1", at_s * 1000, indices)
    assert inbox.seats.of("7", "n1", start_s * 1000, end_s and end_s * 1000) == gpus
    assert inbox.seats.of("7", "n2", start_s * 1000, None) is None


def test_news_outlasts_a_restart_and_seats_last_60_days(tmp_path):
    seats = Seats(tmp_path / "seats.db", lambda: 0)
    seats.note("1", "n1", 5000, (0,))
    seats.note("2", "n1", 4000, (1,))
    seats.close()
    seats = Seats(tmp_path / "seats.db", lambda: KEPT_S + 1)
    assert seats.take_news() == 4000
    seats.note("1", "n1", 5000, (0,))
    assert (seats.take_news(), seats.of("1", "n1", 5000, None)) == (None, (0,))
    seats.note("3", "n1", 9000, (2,))
    assert (seats.take_news(), seats.of("1", "n1", 5000, None)) == (9000, None)
    seats.close()
