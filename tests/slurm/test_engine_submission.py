"""How the Slurm engine gets work into Slurm: as whom, on what terms, and exactly once."""

from contextlib import closing
from dataclasses import replace

import pytest

from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm.commands import Refused
from gpupool.engines.slurm.launcher import LauncherCommands
from tests.engines.bench import service
from tests.engines.slurm_bench import JobBench, slurm_bench, wish
from tests.engines.slurm_rig import ONE_GPU_PROJECT, slurm_rig
from tests.support.slurm.lab import chosen_versions
from tests.support.unix_users import SERVICE_USER, SHARED_GID, UIDS
from tests.support.waiting import eventually

COUNTED = "echo $SLURM_JOB_ID >> runs; until [ -e go ]; do sleep 0.05; done"


@pytest.fixture(scope="module")
def rig(slurm_labs):
    with slurm_rig(slurm_labs(chosen_versions()[0])) as rig:
        yield rig


@pytest.fixture
def bench(rig):
    with slurm_bench(rig, JobBench) as bench:
        yield bench


class Unanswered:
    """The first call of `program` gets no answer. It takes effect at once, or else on `arrive`."""

    def __init__(self, commands, program, is_late):
        self._commands, self._program, self._is_late = commands, program, is_late
        self.arrive = None

    def run(self, *call, **options):
        if call[0] != self._program or self.arrive:
            return self._commands.run(*call, **options)
        self.arrive = lambda: self._commands.run(*call, **options)
        if not self._is_late:
            self.arrive()
        raise Unavailable("slurmctld does not answer")


def start_unanswered(bench, launch, is_late):
    bench.commands = commands = Unanswered(bench.rig.launcher, "sbatch", is_late)
    with pytest.raises(Unavailable):
        bench.engine.start(launch)
    return commands


def assert_runs_once(bench, launch):
    bench.lines("runs")
    eventually(lambda: bench.queue("%T") == ["RUNNING"], "no other job to be left")
    (bench.folder / "go").touch()
    assert bench.ended(launch).exit_code == 0
    (job_id,) = bench.lines("runs")
    return job_id


def test_a_job_has_its_users_identity_and_none_of_the_daemons_environment(bench, monkeypatch):
    planted = {"POOL_SECRET": "hunter2", "SBATCH_EXCLUSIVE": "exclusive", "SBATCH_ARRAY_INX": "1-3"}
    for name, value in planted.items():
        monkeypatch.setenv(name, value)
    with closing(LauncherCommands(SERVICE_USER)) as launcher:
        bench.engine.stop_looking()
        bench.commands = launcher
        # The runner is the batch script, so its environment is all that Slurm passed on.
        launch = bench.start("id -u; id -g; id -G; env; tr '\\0' '\\n' < /proc/$PPID/environ")
        bench.commands = bench.rig.launcher
    assert bench.ended(launch).exit_code == 0
    uid, gid, groups, *variables = bench.log(launch).splitlines()
    assert (int(uid), int(gid)) == (UIDS["alice"], UIDS["alice"])
    assert set(map(int, groups.split())) == {UIDS["alice"], SHARED_GID}
    assert "SLURM_JOB_CPUS_PER_NODE=1" in variables
    names = {line.partition("=")[0] for line in variables}
    assert not names & {*planted, "PYTEST_CURRENT_TEST", "SLURM_ARRAY_JOB_ID"}


def test_the_launcher_keeps_to_its_rules_and_outlives_bad_input(bench):
    launcher, script = bench.rig.launcher, "#!/bin/sh\ntrue\n"
    for user, words in (
        (None, "does not run"),
        ("root", "never runs work as root"),
        ("daemon", "system user"),
    ):
        with pytest.raises(Refused, match=words):
            launcher.run("sbatch", stdin=script, user=user)
    with pytest.raises(Refused, match="does not run"):
        launcher.run("touch", str(bench.folder / "touched"))
    assert "null character" in bench.ended(bench.start("true", name="a\0b")).problem
    assert not bench.queue()
    assert not (bench.folder / "touched").exists()


def test_sbatch_lines_and_odd_names_stay_text(bench):
    lines = "\n#SBATCH --account=llm\n#SBATCH --qos=high\n#SBATCH --array=1-3\n"
    name = f"a|b 'c\" $(touch x);{lines}"
    env = {"NOTE": lines, "SBATCH_ACCOUNT": "llm", "SBATCH_QOS": "high"}
    launch = bench.start(f'{lines}printf %s "$GPUPOOL_NAME$NOTE"; sleep 600', env=env, name=name)
    bench.until(launch, lambda task: task.started_ms)
    assert eventually(lambda: bench.log(launch), "its output") == name + lines
    assert bench.queue("%a", "%q") == ["gpupool-trials gpupool-normal"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_submission_whose_answer_is_lost_runs_once(bench, restarts):
    launch = bench.launch(COUNTED)
    start_unanswered(bench, launch, is_late=False)
    (submitted,) = bench.queue("%i")
    if restarts:
        bench.reconnect()
    bench.engine.observe()
    bench.engine.start(launch)
    assert assert_runs_once(bench, launch) == submitted


@pytest.mark.parametrize("restarts", [False, True])
def test_a_submission_that_slurm_takes_late_runs_once(bench, restarts):
    launch = bench.launch(COUNTED)
    commands = start_unanswered(bench, launch, is_late=True)
    assert launch.run_id not in bench.engine.observe().runs
    bench.engine.start(launch)
    if restarts:
        bench.engine.close()
    late = commands.arrive().strip()
    if restarts:
        bench.reconnect()
    assert assert_runs_once(bench, launch) != late


def test_a_late_submission_is_cancelled_once_its_run_has_gone_into_a_holder(bench):
    holder, launch = bench.hold(), bench.launch(COUNTED)
    commands = start_unanswered(bench, launch, is_late=True)
    bench.engine.start(bench.moved_into(holder, launch))
    commands.arrive()
    assert assert_runs_once(bench, launch) == bench.report(holder).engine_id


def test_a_late_submission_never_runs_once_its_run_was_refused(bench):
    launch = bench.launch(COUNTED)
    commands = start_unanswered(bench, launch, is_late=True)
    bench.engine.start(replace(launch, wish=wish(gpus=9)))
    commands.arrive()
    eventually(lambda: bench.report(launch).ended and not bench.queue(), "the late job to go")
    assert not (bench.folder / "runs").exists()


def test_a_waiting_job_that_is_launched_again_into_a_holder_runs_once(bench):
    holder = bench.hold(gpu_type="a100")
    launch = bench.start(COUNTED, wish=wish(gpus=8, gpu_type="a100"))
    eventually(lambda: (wait := bench.report(launch).wait) and wait.needs_only_room, "Slurm to judge it")
    step = bench.moved_into(holder, launch)

    def has_run():
        bench.engine.start(step)
        return bench.engine.observe() and (bench.folder / "runs").exists()

    eventually(has_run, "the step")
    assert assert_runs_once(bench, step) == bench.report(holder).engine_id


def test_a_holder_does_not_wait_for_a_step_that_a_restart_has_lost(bench):
    holder = bench.hold()
    bench.commands = Unanswered(bench.rig.launcher, "srun", is_late=True)
    step = bench.moved_into(holder, bench.launch(COUNTED))
    bench.engine.stop_looking()
    bench.engine.start(step)
    bench.reconnect()
    assert step.run_id not in bench.engine.observe().runs
    bench.stop(holder)
    bench.ended(holder)
    bench.engine.forget(holder.run_id)
    eventually(lambda: bench.engine.observe() and not list(bench.state.glob("journal/*")), "an empty journal")


def test_a_holder_takes_no_other_users_step(bench):
    step = bench.moved_into(bench.hold(), bench.launch("true", unix_user="bob"))
    bench.engine.start(step)
    assert "only as alice" in bench.ended(step).problem


def test_holders_and_replicas_lose_the_partitions_time_limit(bench):
    limit = ["scontrol", "update", "PartitionName=pool"]
    bench.lab.run([*limit, "MaxTime=30"])
    try:
        h100 = wish(gpu_type="h100")
        bench.start("sleep 600", name="job", wish=h100)
        bench.start("sleep 600", name="replica", wish=h100, service=service())
        bench.hold(gpu_type="h100")
        endless = {"replica R UNLIMITED", "trial R UNLIMITED"}
        eventually(
            lambda: set(bench.queue("%j", "%t", "%l")) == {"job R 30:00", *endless}, "the limits to go"
        )
    finally:
        bench.lab.run([*limit, "MaxTime=UNLIMITED"])


def test_a_gang_never_gets_two_gpu_types(bench):
    blocker = bench.start("sleep 600", wish=wish(gpus=8, gpu_type="h100"))
    bench.until(blocker, lambda task: task.started_ms)
    # Two nodes of h100 and one of a100 are free.
    gang = bench.start("sleep 600", wish=wish(nodes=3, gpus=8))
    eventually(lambda: "PD Resources" in bench.queue("%t", "%r") or bench.places(gang), "Slurm to judge it")
    assert not bench.places(gang)
    bench.stop(blocker)
    bench.ended(blocker)
    bench.engine.forget(blocker.run_id)
    assert [place.node for place in eventually(lambda: bench.places(gang))] == ["n1", "n2", "n3"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"project": ONE_GPU_PROJECT, "gpus": 4}, "Slurm refused it: AssocGrpGRES"),
        ({"memory_mib": 10**7}, "has the CPUs and memory"),
        ({"millicpus": 33_000}, "has the CPUs and memory"),
        ({"gpus": 9}, "no node of the managed partitions has the GPUs"),
    ],
)
def test_a_refusal_is_the_runs_problem(bench, changes, words):
    launch = bench.start("true", wish=wish(**changes))
    task = bench.task(launch)
    assert (task.exit_code, task.started_ms, task.lost) == (126, None, False)
    assert words in task.problem
