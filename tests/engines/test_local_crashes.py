"""The local engine when its runners, its launcher or its machine die."""

import os
import threading
import time

import pytest

from gpupool.domain.errors import Conflict
from gpupool.engines.local.launcher_process import ensure_launcher
from tests.engines.bench import is_alive, kill, now_ms
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

HIDE = 'sh -c "echo \\$\\$ >> pids; exec sleep 600"'
FAMILY = f"(setsid {HIDE} &); (env -i {HIDE} &); setsid env -i {HIDE} & {HIDE}"
WAIT_FOR_GO = "echo ran >> runs; until [ -e go ]; do sleep 0.02; done; exit 7"


def test_a_killed_runner_leaves_nothing_and_harms_no_neighbour(local):
    neighbour = local.start(WAIT_FOR_GO)
    launch = local.start(f"(setsid env -i {HIDE} &); {FAMILY}")
    pids = local.pids(5)
    kill(local.runner(launch))
    task = local.ended(launch)
    assert not any(map(is_alive, pids))
    assert (task.lost, task.exit_code, task.problem) == (True, None, "its runner was killed by signal 9")
    (local.folder / "go").touch()
    assert local.ended(neighbour).exit_code == 7


def test_a_new_launcher_adopts_live_runs(local):
    finishing, stopping = local.start(WAIT_FOR_GO), local.start("sleep 600")
    local.until(stopping, lambda task: task.started_ms)
    since_ms = local.engine.observe().watching_since_ms
    time.sleep(0.1)
    woken = threading.Event()
    local.engine.watch(woken.set)
    kill(local.launcher())
    assert woken.wait(20)
    observation = local.engine.observe()
    assert observation.watching_since_ms > since_ms
    assert observation.watched_until_ms is None
    local.engine.start(finishing)
    local.stop(stopping)
    assert local.ended(stopping).exit_code == 143
    assert local.task(finishing).ended_ms is None
    (local.folder / "go").touch()
    assert (local.ended(finishing).exit_code, local.lines("runs")) == (7, ["ran"])


def test_a_job_that_ends_with_no_launcher_keeps_its_true_end(local):
    launch = local.start(WAIT_FOR_GO)
    runner, launcher = local.runner(launch), local.launcher()
    local.engine.close()
    kill(launcher)
    began_ms = now_ms()
    (local.folder / "go").touch()
    eventually(lambda: not is_alive(runner.pid))
    gone_ms = now_ms()
    time.sleep(0.3)
    local.reconnect()
    task = local.ended(launch)
    assert (task.exit_code, task.lost) == (7, False)
    assert began_ms <= task.ended_ms <= gone_ms + 10


@pytest.mark.parametrize("is_watched", [True, False])
def test_the_orphans_of_an_adopted_runner_are_killed(local, is_watched):
    launch = local.start(FAMILY)
    pids, runner = local.pids(4), local.runner(launch)
    kill(local.launcher())
    if is_watched:
        local.engine.observe()
    kill(runner)
    killed_ms = now_ms()
    task = local.ended(launch)
    assert not any(map(is_alive, pids))
    assert task.lost
    assert task.ended_ms >= killed_ms - 100


def test_a_frozen_runner_is_held_to_its_deadline_across_launchers(local):
    # It freezes its runner again whenever that is woken.
    launch = local.start('trap "" TERM; echo $$ > pids; sleep 0.2; while kill -STOP $PPID; do :; done')
    runner = local.runner(launch)
    eventually(lambda: runner.status() == "stopped")
    local.stop(launch, within_ms=300)
    kill(local.launcher())
    task = local.ended(launch)
    assert (task.exit_code, task.lost) == (137, False)
    assert task.signalled_ms
    assert not is_alive(local.pids()[0])


def test_freezing_the_runner_does_not_lift_the_time_limit(local):
    task = local.ended(local.start("sleep 0.1; kill -STOP $PPID; sleep 600", time_limit_ms=500))
    assert (task.timed_out, task.exit_code) == (True, 143)


def test_after_a_reboot_a_task_is_lost_as_of_its_last_heartbeat(local):
    launch = local.start("echo $$ >> pids; exec sleep 600")
    runner, launcher = local.runner(launch), local.launcher()
    for process in (launcher, runner, *runner.children()):
        kill(process)
    with local.spool(f"{launch.run_id}.record").open("a") as record:
        record.write('\n{"boot_id": "an earlier one"}\n{"torn by the cra')
    time.sleep(0.1)
    heartbeat = local.home.launcher / "heartbeat"
    heartbeat.touch()
    time.sleep(0.2)
    local.engine.start(launch)
    task = local.ended(launch)
    assert (task.lost, task.problem) == (True, "the machine restarted")
    assert abs(task.ended_ms - heartbeat.stat().st_mtime * 1000) < 20
    assert len(local.pids()) == 1


def test_a_launcher_killed_in_the_middle_of_a_start_runs_nothing_twice(local):
    launch = local.launch("echo $GPUPOOL_NODE_RANK >> runs")
    launch = local.launch(launch.command, placements=launch.placements * 12)
    launcher = local.launcher()

    def kill_after_the_second_spawn():
        while not local.spool(f"{launch.run_id}.2.spool").exists():
            os.sched_yield()
        launcher.kill()

    killer = threading.Thread(target=kill_after_the_second_spawn)
    killer.start()
    local.engine.start(launch)
    killer.join()
    local.engine.start(launch)
    local.ended(launch)
    tasks = local.report(launch).tasks
    assert all(task.lost or task.exit_code == 0 for task in tasks)
    assert sorted(map(int, local.lines("runs"))) == [rank for rank, task in enumerate(tasks) if not task.lost]


def test_the_launcher_leaves_when_idle_and_says_until_when_it_watched(local):
    launcher = local.launcher()
    ensure_launcher(local.home, None)
    assert local.launcher() == launcher
    local.reconnect()
    launch = local.start("sleep 0.3")
    local.engine.close()
    eventually(lambda: not is_alive(launcher.pid), "the launcher to leave")
    left_ms = now_ms()
    local.reconnect()
    observation = local.engine.observe()
    assert (
        local.task(launch).ended_ms < observation.watched_until_ms <= left_ms <= observation.watching_since_ms
    )


def test_the_launcher_retires_only_without_work(local):
    launch, launcher = local.start("sleep 600"), local.launcher()
    with pytest.raises(Conflict):
        local.engine.retire()
    local.reconnect()
    local.stop(launch)
    local.ended(launch)
    local.engine.retire()
    assert not is_alive(launcher.pid)
