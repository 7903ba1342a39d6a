"""Whose a real process is. The ties to real runs are in test_local_monitor.py and test_on_slurm.py."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from gpupool.agent.telemetry import slurm_origins, tracing
from gpupool.agent.telemetry.local_origins import LocalOrigins
from gpupool.agent.telemetry.slurm_origins import SlurmOrigins
from gpupool.agent.telemetry.tracing import Tracer
from gpupool.engines.local.launcher.record import RunRecord, TaskRecord, create_record
from gpupool.runner.processes import read_process
from tests.support.needs import need_root
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

UNKNOWN, STRANGER = (False, None, None), (True, None, None)


@pytest.fixture(autouse=True)
def on_host(monkeypatch):
    monkeypatch.setattr(tracing, "_is_on_host", lambda: True)


@pytest.fixture
def start():
    """Gives the pid of a command, and that of the `sleep` that it is or starts."""

    def end(process):
        for one in [*psutil.Process(process.pid).children(recursive=True), process]:
            one.kill()
        process.wait()

    def start(*command, **options):
        process = subprocess.Popen(command, **options)
        stack.callback(end, process)
        own = psutil.Process(process.pid)
        sleeper = eventually(
            lambda: [one for one in (own, *own.children(True)) if one.cmdline()[:1] == ["sleep"]]
        )
        return process.pid, sleeper[0].pid

    with ExitStack() as stack:
        yield start


def verdict(origins, pid):
    process = Tracer(origins).trace(pid, None)
    return process.is_traced, process.run_id, process.engine_job_id


def record(folder, runner_pid, **fields):
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    task = TaskRecord(runner_pid, read_process(runner_pid).start_ticks)
    with ExitStack() as stack:
        stack.callback(os.close, fd := os.open(folder, os.O_RDONLY))
        create_record(fd, RunRecord("r1", 0, boot_id, "token", 0, None, [task], **fields))


def test_ancestry_ties_a_process_and_its_environment_does_not(tmp_path, start):
    runner, worker = start("sh", "-c", "sh -c 'sleep 60; :'; :")
    _, pretender = start("sleep", "60", env=os.environ | {"GPUPOOL_TASK": "token-0"})
    record(tmp_path, runner)
    origins = LocalOrigins(tmp_path)
    assert [verdict(origins, pid) for pid in (worker, pretender)] == [(True, "r1", None), STRANGER]

    os.kill(runner, 9)
    eventually(lambda: read_process(runner).is_dead, "the runner's end")
    orphans = [psutil.Process(worker).parent(), psutil.Process(worker)]
    found = verdict(origins, worker)
    for orphan in orphans:
        orphan.kill()
    assert found == UNKNOWN


def test_a_runs_cgroup_ties_a_process(tmp_path, start, monkeypatch):
    record(tmp_path, start("sleep", "60")[0], cgroup_root="/sys/fs/cgroup")
    monkeypatch.setattr(
        "gpupool.agent.telemetry.local_origins.cgroups_of", lambda _: ["/gpupool-token-0/own"]
    )
    assert verdict(LocalOrigins(tmp_path), start("sleep", "60")[1]) == (True, "r1", None)


def test_an_ending_process_is_no_stranger(tmp_path):
    with subprocess.Popen(["true"]) as ended:
        eventually(lambda: read_process(ended.pid).is_dead, "its end")
        assert verdict(LocalOrigins(tmp_path), ended.pid) == UNKNOWN


def test_a_process_in_a_container_is_no_stranger(tmp_path, start):
    need_root("to make a PID namespace")
    assert verdict(LocalOrigins(tmp_path), start("unshare", "--pid", "--fork", "sleep", "60")[1]) == UNKNOWN


def test_from_within_a_container_a_stranger_must_have_a_gpu_open(tmp_path, start, monkeypatch):
    monkeypatch.setattr(tracing, "_is_on_host", lambda: False)
    (tmp_path / "dev").mkdir()
    with (tmp_path / "dev" / "nvidia0").open("w") as device:
        pids = [start("sleep", "60", stdout=stdout)[1] for stdout in (None, device)]
    assert [verdict(LocalOrigins(tmp_path), pid) for pid in pids] == [UNKNOWN, STRANGER]


@pytest.mark.parametrize(
    ("cgroup", "expected"),
    [
        ("/slurm/uid_1000/job_42/step_batch/task_0", (True, None, "42")),
        ("/slurm_n1/uid_1000/job_42", (True, None, "42")),
        ("/system.slice/slurmstepd.scope/job_42/step_0/user/task_0", (True, None, "42")),
        ("/system.slice/slurmstepd.scope/named-another-way/step_0", UNKNOWN),
        ("/user.slice/user-1000.slice/slurm/uid_1000/job_42", STRANGER),
    ],
)
def test_slurms_cgroups_name_the_job(tmp_path, start, monkeypatch, cgroup, expected):
    monkeypatch.setattr(slurm_origins, "cgroups_of", lambda _: ["/", cgroup])
    assert verdict(SlurmOrigins(str(tmp_path)), start("sleep", "60")[1]) == expected


@pytest.mark.parametrize(("user", "expected"), [(0, (True, None, "42")), (65534, STRANGER)])
def test_only_roots_slurmstepd_names_a_job(tmp_path, start, user, expected):
    need_root("to start processes as two users")
    script = "printf slurmstepd > /proc/$$/comm; sleep 60; :"
    _, task = start("slurmstepd: [42.batch]", "-c", script, executable=shutil.which("sh"), user=user, cwd="/")
    _, claimant = start("sleep", "60", env=os.environ | {"SLURM_JOB_ID": "42"})
    origins = SlurmOrigins(str(tmp_path))
    assert verdict(origins, task) == expected
    assert verdict(origins, claimant) == (STRANGER if user else UNKNOWN)
