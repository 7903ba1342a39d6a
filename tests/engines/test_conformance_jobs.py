"""What every engine does with jobs."""

import os
import sys
import threading
import time

import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.engines.protocol import LogPiece
from tests.engines.bench import is_alive, now_ms
from tests.engines.kinds import also_as_step
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

# Logs each SIGTERM under its name, and never exits by itself.
STUBBORN = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: os.write(1, f"term {sys.argv[1]}\\n".encode()))
with open("pids", "a") as pids:
    print(os.getpid(), file=pids)
time.sleep(600)
"""
STUBBORN_ENV = {"PYTHON": sys.executable, "STUBBORN": STUBBORN}
RUN_STUBBORN = '"$PYTHON" -S -c "$STUBBORN"'


def environment_of(bench, launch, rank=0):
    bench.ended(launch)
    return dict(line.split("=", 1) for line in bench.log(launch, rank).splitlines())


@also_as_step
def test_a_job_reports_its_times_status_and_output(bench):
    before_ms = now_ms()
    launch = bench.start("echo out; echo err >&2; cat; exit 3")
    assert launch.run_id in bench.engine.observe().runs
    task = bench.ended(launch)
    assert before_ms <= task.started_ms <= task.exited_ms <= task.ended_ms <= now_ms()
    assert (task.exit_code, task.signalled_ms, task.lost, task.problem) == (3, None, False, "")
    assert bench.log(launch) == "out\nerr\n"
    assert bench.engine.read_log(bench.source(launch), 2, 3) == LogPiece(2, b"t\ne")
    assert bench.engine.read_log(bench.source(launch), 99, 3) == LogPiece(99, b"")
    assert bench.log(bench.launch("never started")) == ""
    assert bench.ended(bench.start("kill -SEGV $$")).exit_code == 139


def test_each_node_gets_the_documented_environment(bench):
    env = {"LR": "3e-4 é", "CUDA_VISIBLE_DEVICES": "0,1,2,3", "LANG": "C"}
    launch = bench.start(("env",), nodes=2, gpus=(1, 3), restarts=2, env=env)
    first, second = environment_of(bench, launch, 0), environment_of(bench, launch, 1)
    expected = {
        "LR": "3e-4 é",
        "LANG": "C",
        "GPUPOOL_ID": launch.workload_id,
        "GPUPOOL_NAME": "trial",
        "GPUPOOL_NODE": bench.places(launch)[1].node,
        "GPUPOOL_NODE_RANK": "1",
        "GPUPOOL_NNODES": "2",
        "GPUPOOL_RESTARTS": "2",
        "GPUPOOL_CHECKPOINT_DIR": first["GPUPOOL_CHECKPOINT_DIR"],
        "MASTER_ADDR": first["MASTER_ADDR"],
        "MASTER_PORT": first["MASTER_PORT"],
        "PET_MASTER_PORT": first["MASTER_PORT"],
        "PET_NODE_RANK": "1",
        "PET_NNODES": "2",
        "PET_NPROC_PER_NODE": "2",
        "USER": launch.unix_user,
    }
    assert {name: second.get(name) for name in expected} == expected
    assert len(set(second["CUDA_VISIBLE_DEVICES"].split(","))) == 2
    if bench.is_local:
        assert second["CUDA_VISIBLE_DEVICES"] == "1,3"
    assert first["GPUPOOL_NODE_RANK"] == "0"
    assert first["GPUPOOL_NODE"] != second["GPUPOOL_NODE"]
    assert "PYTEST_CURRENT_TEST" in os.environ.keys() - second.keys()

    no_gpus = environment_of(bench, bench.start(("env",), gpus=(), workdir=None))
    assert (no_gpus["CUDA_VISIBLE_DEVICES"], no_gpus["PET_NPROC_PER_NODE"]) == ("", "1")
    assert no_gpus["PWD"] == no_gpus["HOME"]


@also_as_step
def test_runs_see_the_gpus_that_they_are_said_to_hold_and_share_none(bench):
    command = 'echo "$GPUPOOL_NODE $CUDA_VISIBLE_DEVICES"; sleep 600'
    held = []
    for launch in [bench.start(command, gpus=(1, 3)), bench.start(command, gpus=(0, 2))]:
        bench.until(launch, lambda task: task.started_ms)
        (place,) = bench.places(launch)
        seen = eventually(lambda launch=launch: bench.log(launch), "its output")
        assert seen == f"{place.node} {','.join(map(str, place.gpus))}\n"
        held += [(place.node, gpu) for gpu in place.gpus]
    assert len(set(held)) == 4


@also_as_step
def test_secrets_reach_every_node_and_win_over_the_environment_but_not_over_the_pools(bench):
    secrets = {"TOKEN": "two\nlines é '$x' " + "y" * 60_000, "EMPTY": "", "GPUPOOL_NAME": "no"}
    command = 'printf %s "$GPUPOOL_NAME ${EMPTY-unset} $LR $TOKEN"'
    launch = bench.start(command, nodes=bench.most_nodes, env={"TOKEN": "open", "LR": "1"}, secrets=secrets)
    assert bench.ended(launch).exit_code == 0
    for rank in range(bench.most_nodes):
        assert bench.log(launch, rank) == f"trial  1 {secrets['TOKEN']}"
    assert "lines" not in repr(launch)


def test_the_program_is_found_on_the_path_of_the_run(bench):
    (bench.folder / "mine").write_text("#!/bin/sh\necho found\n")
    (bench.folder / "mine").chmod(0o755)
    launch = bench.start(("mine",), env={"PATH": str(bench.folder)})
    assert (bench.ended(launch).exit_code, bench.log(launch)) == (0, "found\n")


@pytest.mark.parametrize(
    ("command", "changes", "exit_code", "words"),
    [
        (("no-such-program",), {}, 127, "no-such-program"),
        (("/etc/passwd",), {}, 126, "Permission denied"),
        (("true",), {"workdir": "/no/such/folder"}, 126, "/no/such/folder"),
        (("true",), {"env": {"A": "\0"}}, 126, "null"),
    ],
)
def test_a_command_that_cannot_start_ends_with_its_problem(bench, command, changes, exit_code, words):
    launch = bench.start(command, **changes)
    task = bench.ended(launch)
    assert (task.exit_code, task.started_ms, task.lost) == (exit_code, None, False)
    assert words in task.problem
    assert words in bench.log(launch)


def test_an_unknown_user_is_refused(bench):
    with pytest.raises(InvalidInput, match="no-such-user"):
        bench.engine.check_user("no-such-user")
    launch = bench.start("touch ran", unix_user="no-such-user")
    task = bench.ended(launch)
    assert (task.exit_code, bench.log(launch)) == (126, "")
    assert "no-such-user" in task.problem
    assert not (bench.folder / "ran").exists()


@also_as_step
def test_a_run_starts_once_and_outlives_its_engine(bench):
    launch = bench.start("echo ran >> runs; until [ -e go ]; do sleep 0.02; done; date +%s%3N > end; exit 7")
    bench.engine.start(launch)
    bench.lines("runs")
    bench.engine.close()
    (bench.folder / "go").touch()
    end_ms = int(bench.lines("end")[0])
    time.sleep(1)
    bench.reconnect()
    bench.engine.start(launch)
    task = bench.ended(launch)
    assert (task.exit_code, bench.lines("runs")) == (7, ["ran"])
    assert end_ms <= task.ended_ms < end_ms + 900


@also_as_step
def test_only_an_ended_run_is_forgotten_and_its_log_stays(bench):
    launch = bench.start("echo kept; echo $$ > pids; sleep 600")
    bench.pids()
    bench.engine.forget(launch.run_id)
    bench.stop(launch)
    bench.ended(launch)
    assert bench.log(launch) == "kept\n"
    earlier = bench.engine.observe()
    for _ in range(2):
        bench.engine.forget(launch.run_id)
        bench.stop(launch)
    assert launch.run_id in earlier.runs
    assert bench.engine.observe().runs.keys() == earlier.runs.keys() - {launch.run_id}
    assert bench.log(launch) == "kept\n"


def test_the_engine_wakes_its_watcher_when_a_run_ends(bench):
    launch = bench.start("until [ -e go ]; do sleep 0.02; done")
    bench.until(launch, lambda task: task.started_ms)
    woken = threading.Event()
    bench.engine.watch(woken.set)
    (bench.folder / "go").touch()
    while True:
        assert woken.wait(20)
        woken.clear()
        if bench.report(launch).ended:
            break


@also_as_step
def test_a_stopped_job_saves_and_its_next_run_finds_the_checkpoint(bench):
    save = 'trap "sleep 0.3; echo 41 > step; touch .saved; exit 0" TERM; echo $$ > "$OLDPWD/pids"'
    # The outer shell dies at once, and the inner one must still get its time.
    command = 'sh -c "$INNER"; echo unreachable'
    launch = bench.start(command, env={"INNER": f'cd "$GPUPOOL_CHECKPOINT_DIR"; {save}; sleep 600 & wait'})
    bench.pids()
    bench.stop(launch)
    task = bench.ended(launch)
    assert task.exit_code == 143
    assert task.signalled_ms + 250 < task.checkpoint_ms <= task.ended_ms < task.signalled_ms + 10_000
    again = bench.start('cat "$GPUPOOL_CHECKPOINT_DIR/step"', workload_id=launch.workload_id)
    bench.ended(again)
    assert bench.log(again) == "41\n"


def test_a_checkpoint_is_seen_while_the_job_runs(bench):
    launch = bench.start('sleep 0.1; touch "$GPUPOOL_CHECKPOINT_DIR/.saved"; sleep 600')
    task = bench.until(launch, lambda task: task.checkpoint_ms)
    assert task.ended_ms is None


@also_as_step
def test_every_process_gets_one_sigterm_and_dies_after_the_grace(bench):
    command = f"(setsid {RUN_STUBBORN} orphan &); setsid {RUN_STUBBORN} apart & {RUN_STUBBORN} child; true"
    launch = bench.start(command, env=STUBBORN_ENV, grace_ms=1500)
    pids = bench.pids(3)
    bench.stop(launch)
    eventually(lambda: bench.log(launch).count("term") >= 3)
    bench.stop(launch)
    task = bench.ended(launch)
    assert sorted(bench.log(launch).splitlines()) == ["term apart", "term child", "term orphan"]
    assert task.ended_ms >= task.signalled_ms + 1500
    assert not any(map(is_alive, pids))


@also_as_step
def test_a_deadline_only_moves_forward(bench):
    launch = bench.start(f"exec {RUN_STUBBORN} main", env=STUBBORN_ENV)
    bench.pids()
    began_ms = now_ms()
    for within_ms in (60_000, 500, 60_000):
        bench.stop(launch, within_ms)
    task = bench.ended(launch)
    assert (task.exit_code, task.lost, bench.log(launch)) == (137, False, "term main\n")
    assert began_ms + 500 <= task.ended_ms < began_ms + 3000


def test_no_child_outlives_a_job_that_exits(bench):
    hide = 'sh -c "trap \\"\\" TERM; echo \\$\\$ >> pids; exec sleep 600"'
    wait = "until [ $(wc -l < pids) = 4 ]; do sleep 0.02; done"
    launch = bench.start(
        f": > pids; {hide} & nohup {hide} & (setsid {hide} &); (setsid env -i {hide} &); {wait}"
    )
    pids = bench.pids(4)
    assert bench.until(launch, lambda task: task.exited_ms).ended_ms is None
    bench.stop(launch)
    task = bench.ended(launch)
    assert (task.exit_code, task.signalled_ms) == (0, None)
    assert not any(map(is_alive, pids))


def test_the_time_limit_stops_a_job(bench):
    task = bench.ended(bench.start("sleep 600", time_limit_ms=300))
    assert (task.timed_out, task.exit_code) == (True, 143)
    assert 300 <= task.signalled_ms - task.started_ms < 2500


@also_as_step
def test_a_stop_right_after_the_start_is_not_lost(bench):
    launch = bench.start("sleep 600", nodes=bench.most_nodes)
    bench.stop(launch)
    bench.ended(launch)
    for task in bench.report(launch).tasks:
        assert task.signalled_ms
        assert not task.lost
        assert task.exit_code == (143 if task.started_ms else None)
