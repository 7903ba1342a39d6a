"""What the soak has found, on purpose: slurmctld crashes, and comes back with the state of a moment before.

`make soak` runs these. They are left out of `make test` by the file's name, since they mostly wait.
"""

import signal
import time
from types import SimpleNamespace

import pytest

from gpupool.engines.slurm.work import fates, holds, witnesses
from tests.engines.bench import now_ms
from tests.engines.slurm_bench import JobBench, slurm_bench, wish
from tests.engines.slurm_rig import USER, slurm_rig
from tests.support.slurm.config import RUN
from tests.support.slurm.lab import chosen_versions, slurm_lab
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(300)]

WORK = "echo >>starts; until [ -e go ]; do sleep 0.1; done; echo >>ends"
ON_N4 = {"wish": wish(gpu_type="a100"), "submitted_ms": 1}


@pytest.fixture(scope="module", params=chosen_versions())
def rig(request):
    with slurm_lab(request.param) as lab, slurm_rig(lab) as rig:
        yield rig


@pytest.fixture
def bench(rig, monkeypatch):
    monkeypatch.setattr(fates, "_PATIENCE_MS", 10_000)
    with slurm_bench(rig, JobBench) as bench:
        bench.engine.observe()
        yield bench
    with rig.lab.entered():
        rig.lab.reset()


def remember(lab):
    lab.stop("slurmctld")
    lab.run(["sh", "-c", "rm -rf old; cp -a state old"], cwd=RUN)
    lab.start("slurmctld")


def crash(lab):
    lab.stop("slurmctld", signal.SIGKILL)
    lab.run(["sh", "-c", "rm -rf state; cp -a old state"], cwd=RUN)
    lab.start("slurmctld")


def start_remembered_as_held(bench, command):
    def run(*call, **options):
        answer = bench.rig.launcher.run(*call, **options)
        if call[0] == "sbatch":
            remember(bench.lab)
        return answer

    bench.commands = SimpleNamespace(run=run)
    launch = bench.start(command)
    bench.commands = bench.rig.launcher
    return launch


def starts(bench):
    return (bench.folder / "starts").read_text().count("\n") if (bench.folder / "starts").exists() else 0


def ended(bench, launch):
    eventually(lambda: bench.report(launch).ended, "the run to end", timeout_s=90)
    return bench.task(launch)


def orphan(bench):
    """It runs on n4, and slurmctld is dead."""
    remember(bench.lab)
    time.sleep(5)  # 22.05 gives no GPU to a job that starts before its node has registered
    launch = bench.start(WORK, name="unrecorded", **ON_N4)
    eventually(lambda: starts(bench), "the job to start")
    # The accounting hears nothing more of it.
    bench.lab.stop("slurmctld", signal.SIGKILL)
    return launch


def finish(bench):
    (bench.folder / "go").touch()
    bench.lines("ends")


def give_its_id_away(bench, launch, gpu_type="h100"):
    crash(bench.lab)
    time.sleep(5)
    following = bench.start("sleep 25 && echo >>followed", name="following", wish=wish(gpu_type=gpu_type))
    assert bench.report(launch).engine_id == bench.report(following).engine_id
    return following


def assert_it_outlasts_its_record(bench, launch):
    def has_vanished():
        return (
            bench.report(launch)
            and b"vanished" in (bench.state / f"journal/{launch.run_id}.json").read_bytes()
        )

    eventually(has_vanished, "the engine to give up on Slurm", timeout_s=60)
    time.sleep(12)  # for an agent's next word
    assert not bench.report(launch).ended


def assert_it_has_its_own_result(bench, following):
    task = ended(bench, following)
    assert (task.exit_code == 0 and not task.signalled_ms) == (bench.folder / "followed").exists()
    assert task.exit_code == 0 or task.lost


@pytest.mark.parametrize("gpu_type", ["h100", "a100"], ids=["elsewhere", "on its node"])
def test_a_forgotten_job_that_has_finished_waits_for_its_agent(bench, gpu_type):
    bench.rig.stop_agent("n4")
    launch = orphan(bench)
    finish(bench)
    time.sleep(3)  # for its runner to give up on the agent
    following = give_its_id_away(bench, launch, gpu_type)
    assert_it_outlasts_its_record(bench, launch)
    bench.rig.start_agents()
    assert (ended(bench, launch).exit_code, bench.task(launch).lost) == (0, False)
    assert_it_has_its_own_result(bench, following)


def test_a_forgotten_job_that_nobody_kills_runs_to_its_end(bench):
    launch = orphan(bench)
    bench.lab.stop("n4", signal.SIGKILL)  # only its slurmd
    following = give_its_id_away(bench, launch)
    try:
        assert_it_outlasts_its_record(bench, launch)
    finally:
        finish(bench)
        bench.lab.start_node("n4")
    assert (ended(bench, launch).exit_code, starts(bench)) == (0, 1)
    assert_it_has_its_own_result(bench, following)


@pytest.mark.parametrize("gpu_type", ["h100", "a100"], ids=["elsewhere", "on its node"])
def test_a_forgotten_job_that_its_node_kills_is_lost(bench, gpu_type):
    launch = orphan(bench)
    following = give_its_id_away(bench, launch, gpu_type)
    assert ended(bench, launch).lost
    (bench.folder / "go").touch()
    assert_it_has_its_own_result(bench, following)
    assert not (bench.folder / "ends").exists()


def test_a_success_that_nobody_tells_of_is_not_repeated(bench, monkeypatch):
    monkeypatch.setattr(witnesses, "SILENCE_MS", 0)
    bench.rig.stop_agent("n4")
    launch = orphan(bench)
    finish(bench)
    crash(bench.lab)
    assert ended(bench, launch).lost
    again = bench.start(WORK, workload_id=launch.workload_id, submitted_ms=launch.submitted_ms)
    assert (ended(bench, again).exit_code, starts(bench)) == (0, 1)


def test_a_forgotten_job_does_not_take_the_result_of_the_next_with_its_id(bench):
    remember(bench.lab)
    bench.lab.run(["scontrol", "update", "PartitionName=pool", "State=DOWN"])
    bench.lab.run(["scontrol", "update", "PartitionName=spare", "State=DOWN"])
    forgotten = bench.start("true", name="forgotten")
    crash(bench.lab)
    following = bench.start("true", name="following")
    assert bench.report(forgotten).engine_id == bench.report(following).engine_id
    assert ended(bench, following).exit_code == 0
    assert (ended(bench, forgotten).lost, bench.task(forgotten).exit_code) == (True, None)


def test_a_job_that_has_finished_is_not_run_again(bench):
    launch = start_remembered_as_held(bench, "echo >>starts; exit 3")
    eventually(lambda: starts(bench) and not bench.queue(), "the job to end")
    crash(bench.lab)
    assert bench.queue("%r") == ["JobHeldUser"]
    assert (ended(bench, launch).exit_code, starts(bench)) == (3, 1)
    eventually(lambda: bench.report(launch) and not bench.queue(), "its second start to end")
    assert starts(bench) == 1


def test_a_users_own_hold_is_no_forgotten_release(bench, monkeypatch):
    monkeypatch.setattr(holds, "RELEASE_IS_SAVED_AFTER_MS", 0)
    whole = wish(gpus=8, gpu_type="a100")
    bench.until(bench.start(WORK, wish=whole), lambda task: task.started_ms)
    held = bench.start("true", wish=whole)
    job_id = bench.report(held).engine_id
    bench.lab.run(["scontrol", "hold", job_id], USER)
    eventually(lambda: f"scontrol release {job_id}" in bench.report(held).wait.reason, "its reason")
    finish(bench)
    eventually(lambda: bench.report(held) and bench.queue("%r") == ["JobHeldUser"], "the other job to end")
    bench.lab.run(["scontrol", "release", job_id], USER)
    assert ended(bench, held).exit_code == 0


def test_a_job_that_was_running_is_lost_and_not_cancelled(bench):
    launch = start_remembered_as_held(bench, "echo >>starts; sleep 600")
    eventually(lambda: starts(bench), "the job to start")
    crash(bench.lab)
    assert (ended(bench, launch).lost, bench.report(launch).was_cancelled, starts(bench)) == (True, False, 1)


def test_a_job_whose_end_is_forgotten_does_not_keep_its_gpus(bench):
    launch = bench.start("echo >>starts; until [ -e go ]; do sleep 0.1; done")
    eventually(lambda: starts(bench), "the job to start")
    remember(bench.lab)
    (bench.folder / "go").touch()
    eventually(lambda: not bench.queue(), "the job to end")
    assert ended(bench, launch).exit_code == 0
    bench.engine.forget(launch.run_id)
    eventually(
        lambda: bench.engine.observe() and not any(bench.state.glob("journal/*")), "the engine to let go"
    )
    bench.engine.close()
    crash(bench.lab)
    assert bench.queue("%T") == ["RUNNING"]
    bench.reconnect()
    assert bench.engine.observe().foreign == {}
    eventually(lambda: not bench.queue(), "the job to be cancelled")


def test_a_job_that_only_its_runner_remembers_has_its_result_and_is_not_billed_for_ever(bench):
    remember(bench.lab)
    began_ms, launch = (
        now_ms(),
        bench.start("echo >>starts; until [ -e go ]; do sleep 0.1; done", name="orphan"),
    )

    def allocations():
        history = bench.engine.cluster.history(began_ms, now_ms(), ())
        return history.is_complete and [one for one in history.allocations if one.name == "orphan"]

    eventually(lambda: starts(bench) and allocations(), "the accounting to have its start")
    bench.lab.stop("slurmctld", signal.SIGKILL)
    (bench.folder / "go").touch()
    eventually(
        lambda: b"ended_ms" in b"".join(bench.engine.cluster.inbox.statuses(launch.run_id).values()),
        "its end",
    )
    crash(bench.lab)
    assert ended(bench, launch).exit_code == 0
    assert [one.end_ms is not None for one in eventually(allocations)] == [True]
