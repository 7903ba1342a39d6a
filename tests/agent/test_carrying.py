"""Statuses, logs and job starts reach the control plane whole, once and soon."""

import os
import random
import shutil
import signal
import statistics
import subprocess
import threading
import time

import psutil
import pytest

from gpupool.runner.slurm_spool import PROLOG_PATH, RUNS_MODE
from gpupool.runner.syscalls import punch_hole
from tests.agent.rig import FINISHED, MIB
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_a_tasks_life(live):
    assert live.runs.stat().st_mode & 0o7777 == RUNS_MODE
    assert abs(live.inbox.heard_ms()["n1"] - time.time() * 1000) < 10_000
    task = live.task("w-1.x-1")
    task.say(b'{"started_ms":1}\n{"started_ms":2}\n{"half', end=b"")
    live.wait_for_status("w-1.x-1", b'{"started_ms":2}')
    statuses = live.inbox.statuses("w-1.x-1")
    task.print(b"hello \xff\n")
    live.wait_for_log("w-1.x-1", b"hello \xff\n")
    assert live.inbox.statuses("w-1.x-1") is statuses
    assert (live.wakes, live.log("w-1.x-1", "n2").data) == (1, b"")

    task.log.write_bytes(b"cut\n")
    live.wait_for_log("w-1.x-1", b"hello \xff\ncut\n")
    task.say(b"\n" + FINISHED)
    task.wait_until_removed()
    assert live.inbox.statuses("w-1.x-1") == {(0, "n1"): FINISHED}
    live.agent.terminate()
    assert live.agent.wait() == 0


def test_news_is_quick_and_idling_is_free(live):
    task, woken, delays = live.task("r"), threading.Event(), []
    live.inbox.watch(woken.set)
    for number in range(15):
        woken.clear()
        began = time.monotonic()
        task.say(b'{"crashes":%d}' % number)
        assert woken.wait(10)
        delays.append(time.monotonic() - began)
    assert statistics.median(delays) < 0.1
    time.sleep(0.2)
    before = psutil.Process(live.agent.pid).num_ctx_switches().voluntary
    time.sleep(0.5)
    assert psutil.Process(live.agent.pid).num_ctx_switches().voluntary - before <= 2


def test_finished_follows_its_own_log_and_waits_for_no_other(live):
    live.agent.send_signal(signal.SIGSTOP)
    big, small, data, seen = live.task("big"), live.task("small"), random.randbytes(24 * MIB), []
    big.print(data)
    small.print(b"done\n")
    for task in (big, small):
        task.say(FINISHED)
    live.inbox.watch(lambda: seen.append((bool(live.inbox.statuses("big")), len(live.log("big").data))))
    live.agent.send_signal(signal.SIGCONT)
    big.wait_until_removed()
    [(was_big_finished, size_then), at_the_end] = seen
    assert (was_big_finished, at_the_end) == (False, (True, len(data)))
    assert size_then < 4 * MIB
    assert live.log("big").data == data


def test_restarts_of_either_end_lose_and_repeat_nothing(live):
    task, parts = live.task("r"), [random.randbytes(size) for size in (5 * MIB, 100, MIB, 100)]
    task.say(b"{}")
    task.print(parts[0])
    live.kill_agent()
    task.print(parts[1])
    live.start_agent()
    live.wait_for_log("r", b"".join(parts[:2]))

    live.stop_plane()
    task.print(parts[2])
    time.sleep(0.3)
    live.start_plane()
    assert live.inbox.statuses("r") == {(0, "n1"): b"{}"}
    eventually(live.inbox.heard_ms, "the agent's return", 1)
    live.wait_for_log("r", b"".join(parts[:3]))

    live.stop_plane()
    task.print(parts[3])
    task.say(FINISHED)
    time.sleep(0.3)
    assert task.spool.exists()
    live.start_plane()
    task.wait_until_removed()
    assert live.log("r").data == b"".join(parts)


def test_holes_are_skipped_and_stay_holes(live):
    task = live.task("r")
    task.print(b"a" * 1000)
    live.wait_for_log("r", b"a" * 1000)
    live.agent.send_signal(signal.SIGSTOP)
    task.print(b"b" * (8 * MIB - 1000) + b"kept")
    with task.log.open("ab") as file:
        punch_hole(file.fileno(), 8 * MIB)
    live.agent.send_signal(signal.SIGCONT)
    live.wait_for_log("r", b"kept")
    assert live.log("r").offset == 8 * MIB
    assert sum(path.stat().st_blocks * 512 for path in (live.folder / "inbox" / "logs").iterdir()) < MIB


def test_files_of_a_dead_task_are_delivered_and_removed_and_a_quiet_ones_are_not(site):
    site.runs.mkdir(parents=True)
    dead, quiet, stray = site.task("dead"), site.task("quiet"), site.runs / "notes.txt"
    stray.touch()
    for task in (dead, quiet):
        task.print(b"last words")
        task.say(b'{"started_ms":1}')
    for path in site.runs.iterdir():
        os.utime(path, (1000, 1000))
    site.inbox.forget("dead")
    with quiet.spool.open("ab"):
        site.start_agent()
        dead.wait_until_removed()
        site.wait_for_status("quiet", b'{"started_ms":1}')
    assert (site.log("dead").data, site.inbox.statuses("dead")) == (b"last words", {})
    assert set(site.runs.iterdir()) == {quiet.log, quiet.spool}


def test_the_prologs_records_become_seats_even_after_the_folders_were_removed(live):
    # In one step, since the monitor may be writing there.
    shutil.rmtree((live.root / "n1").rename(live.folder / "removed"), ignore_errors=True)
    eventually(live.jobs.exists, "new folders", 5)
    (live.jobs / "8.1000.1").write_text("GPU-a1b2\n")
    for job_id in range(100, 230):
        (live.jobs / f"{job_id}.1000.1").write_text("0\n")
    environment = {"SLURMD_NODENAME": "n1", "SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "2,3"}
    subprocess.run([PROLOG_PATH, live.root], env=environment, check=True)
    eventually(lambda: not any(live.jobs.iterdir()), "the records' removal", 5)
    assert live.inbox.seats.of("7", "n1", int(time.time() * 1000), None) == (2, 3)
    assert [live.inbox.seats.of(job, "n1", 10**6, None) for job in ("8", "229")] == [None, (0,)]
    assert live.wakes
