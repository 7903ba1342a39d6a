"""How the Slurm engine learns of a run's end when agents, nodes or slurmctld's memory fail it."""

import time
from pathlib import Path

import pytest

from gpupool.runner import slurm_spool
from tests.engines.slurm_bench import JobBench, slurm_bench, wish
from tests.engines.slurm_rig import USER, slurm_rig
from tests.support.slurm.lab import chosen_versions, slurm_lab
from tests.support.waiting import eventually

pytestmark = pytest.mark.slurm

ENDLESS = "echo $$ >> pids; sleep 600"


@pytest.fixture(scope="module")
def rig():
    with slurm_lab(chosen_versions()[0], conf="MinJobAge=2") as lab, slurm_rig(lab) as rig:
        yield rig


@pytest.fixture
def bench(rig):
    with slurm_bench(rig, JobBench) as bench:
        yield bench


def running(bench, command=ENDLESS, **changes):
    launch = bench.start(command, **changes)
    bench.until(launch, lambda task: task.started_ms)
    return launch


def test_slurm_alone_tells_how_a_job_ended(bench):
    bench.hears_agents = False
    bench.reconnect()
    succeeded, failed = bench.start("true"), bench.start("exit 3")
    late, stopped = bench.start("sleep 600", time_limit_ms=300), bench.start(ENDLESS)
    bench.pids()
    bench.stop(stopped)
    tasks = [bench.ended(launch) for launch in (succeeded, failed, late, stopped)]
    assert [(task.exit_code, task.timed_out, bool(task.signalled_ms)) for task in tasks] == [
        (0, False, False),
        (3, False, False),
        (None, True, True),
        (None, False, True),
    ]
    assert all(task.started_ms <= task.ended_ms and not task.lost for task in tasks)
    assert not bench.report(stopped).was_cancelled


def test_jobs_that_slurmctld_has_forgotten_keep_their_results(bench):
    def has_delivered():
        return not list(Path(slurm_spool.ROOT).glob(f"*/runs/{cancelled.run_id}.*"))

    cancelled = running(bench)
    job_id = bench.report(cancelled).engine_id
    bench.engine.stop_looking()
    # Its runner's last word arrives, but says only that it was signalled.
    bench.lab.run(["scancel", job_id], USER)
    eventually(has_delivered, "its agent")
    unseen = bench.start("echo unseen; exit 5")
    bench.engine.close()
    every_job = ["squeue", "--noheader", "--states=all"]
    eventually(lambda: not bench.lab.run(every_job).stdout or time.sleep(0.3), "the purge", 60)
    bench.reconnect()
    assert bench.ended(unseen).exit_code == 5
    assert eventually(lambda: bench.log(unseen), "its log") == "unseen\n"
    assert not bench.ended(cancelled).lost
    assert bench.report(cancelled).was_cancelled


def test_scancel_by_its_user_is_told_from_a_failure(bench):
    launch = running(bench, wish=wish(gpus=8, gpu_type="a100"))
    waiting = bench.start("true", wish=launch.wish)
    for each in (waiting, launch):
        bench.lab.run(["scancel", bench.report(each).engine_id], USER)
        bench.ended(each)
        assert bench.report(each).was_cancelled
    assert bench.task(waiting).started_ms is None
    assert bench.task(launch).signalled_ms
    assert not bench.task(launch).lost


def test_a_stopped_job_keeps_its_gpus_until_it_is_forgotten(bench):
    launch = running(bench)
    bench.stop(launch)
    bench.ended(launch)
    time.sleep(1)
    assert (bench.queue("%T"), bench.report(launch).is_vacated) == (["RUNNING"], False)
    bench.engine.forget(launch.run_id)
    eventually(lambda: not bench.queue(), "its GPUs to be free", 5)


def test_jobs_and_steps_are_lost_with_their_node(bench):
    holder, job = bench.hold(gpu_type="a100"), running(bench, wish=wish(gpu_type="a100"))
    step = bench.moved_into(holder, bench.launch(ENDLESS))
    bench.engine.start(step)
    bench.until(step, lambda task: task.started_ms)
    bench.lab.stop_node("n4")
    try:
        bench.lab.run(["scontrol", "update", "NodeName=n4", "State=DOWN", "Reason=unplugged"])
        tasks = [bench.ended(launch) for launch in (job, holder, step)]
    finally:
        bench.lab.reset()
    assert [(task.lost, task.exit_code) for task in tasks] == [(True, None)] * 3
    assert [task.problem for task in tasks] == [*["its node failed"] * 2, "its guarantee's block was lost"]
    assert not bench.report(job).was_cancelled
