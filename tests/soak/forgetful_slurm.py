"""What the soak has found, on purpose: slurmctld crashes, and comes back with the state of a moment before.

`make soak` runs these. They are left out of `make test` by the file's name, since they mostly wait.
"""

import signal
from types import SimpleNamespace

import pytest

from gpupool.engines.slurm.work import fates
from tests.engines.bench import now_ms
from tests.engines.slurm_bench import JobBench, slurm_bench
from tests.engines.slurm_rig import slurm_rig
from tests.support.slurm.config import RUN
from tests.support.slurm.lab import chosen_versions, slurm_lab
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(300)]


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
