"""The test cluster is what it claims to be."""

import os
import pwd
import signal
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.support.live_pool import is_alive
from tests.support.slurm import backing, programs
from tests.support.slurm.config import Node
from tests.support.slurm.lab import chosen_versions, slurm_lab
from tests.support.waiting import eventually

pytestmark = pytest.mark.slurm

CHECKOUT = Path(__file__).resolve().parents[2]


def first_line(lab, user, job):
    output = lab.home(user) / f"slurm-{job}.out"
    eventually(lambda: output.exists() and "\n" in output.read_text(), f"output of job {job}")
    return output.read_text().splitlines()[0]


def test_a_job_runs_as_its_user_on_its_node_with_its_gpus_and_our_python(slurm):
    python = f"{sys.executable} -c 'import gpupool; print(gpupool.__name__)'"
    script = f"echo $(id -un) $(hostname) $CUDA_VISIBLE_DEVICES $(srun {python})"
    job = slurm.sbatch("carol", "--partition=spare", "--gres=gpu:a100:2", script=script)

    assert first_line(slurm, "carol", job) == "carol n4 0,1 gpupool"


def test_the_test_and_what_it_starts_are_inside(slurm, tmp_path):
    config = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True).stdout
    (version,) = (line.split()[-1] for line in config.splitlines() if line.startswith("SLURM_VERSION"))
    assert version.startswith(slurm.version)
    assert pwd.getpwnam("gpupool").pw_uid == 961
    with ThreadPoolExecutor() as threads:
        assert threads.submit(socket.gethostname).result() == "ctl"
    assert Path("/var/spool/gpupool").is_dir()
    assert tmp_path.is_dir()


def test_there_is_no_route_out(slurm):
    assert [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]
    routes = slurm.run(["ip", "route", "show", "table", "all"]).stdout.splitlines()
    assert all(" dev lo " in route for route in routes)


def test_reset_mends_everything_that_a_test_can_break(slurm):
    job = slurm.sbatch("alice", "--nodelist=n2", script="echo $$; sleep 600")
    pid = first_line(slurm, "alice", job)
    slurm.sbatch("bob", "--hold", "--array=1-3")
    fence = ["Nodes=n4", "Users=root", "StartTime=now", "Duration=10"]
    slurm.run(["scontrol", "create", "reservation", *fence])
    slurm.run(["scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=test"])
    slurm.stop_node("n2")
    assert not is_alive(pid)
    slurm.stop("slurmctld")
    slurm.stop("slurmdbd")

    slurm.reset()

    assert slurm.run(["squeue", "--noheader"]).stdout == ""
    job = slurm.sbatch("bob", "--nodes=4", "--gres=gpu:8", script="echo $(srun printenv SLURM_STEP_GPUS)")
    assert first_line(slurm, "bob", job).split() == ["0,1,2,3,4,5,6,7"] * 4


def test_sreport_covers_a_job_that_began_in_the_hour_before():
    with slurm_lab(chosen_versions()[-1], nodes=[Node("solo")]) as lab:
        lab.sbatch("alice", "--gres=gpu:2", "--wait", script="true")
        eventually(
            lambda: lab.run(["sacct", "-anXP", "-sCD", "-Snow-1hour", "-Enow+1hour"]).stdout, "its record"
        )
        earlier = ",".join(f"time_{name} = time_end - 3600" for name in ("submit", "eligible", "start"))
        backing.query(lab, f"UPDATE slurm_acct_db.lab_job_table SET {earlier}")
        backing.query(lab, "UPDATE slurm_acct_db.lab_event_table SET time_start = time_start - 3600")
        assert lab.sreport_gpu_seconds() == {("llm", "alice"): 2 * 3600}


def test_sreport_covers_the_unfinished_hour(slurm):
    before = Counter(slurm.sreport_gpu_seconds())
    job = slurm.sbatch("bob", "--account=vision", "--gres=gpu:3", script="echo; sleep 2")
    first_line(slurm, "bob", job)
    eventually(lambda: not slurm.run(["squeue", "--noheader"]).stdout, "the job to end")

    added = Counter(slurm.sreport_gpu_seconds()) - before

    seconds = int(slurm.run(["sacct", "-nX", f"--jobs={job}", "--format=ElapsedRaw"]).stdout)
    assert added == {("vision", "bob"): 3 * seconds}


def test_leaving_restores_the_thread_and_leaves_nothing():
    def view():
        return socket.gethostname(), os.getcwd(), os.environ["PATH"], Path("/proc/mounts").read_text()

    before = view()
    with slurm_lab(chosen_versions()[-1], nodes=[Node("solo", "l4", gpus=1)]) as lab, lab.entered():
        first_line(lab, "alice", lab.sbatch("alice", "--gres=gpu:l4:1", script="echo; sleep 600"))
        processes = lab.processes()

    assert view() == before
    assert not lab.folder.exists()
    eventually(lambda: not any(is_alive(each.pid) for each in processes), "the lab's processes to end", 5)


def test_a_lab_dies_with_its_maker():
    version = chosen_versions()[-1]
    programs.install([version])
    script = 'echo "$SLURM_CONF" $$ $(cat /run/lab/slurmctld.pid /run/lab/n1.pid); exec sleep 600'
    command = [sys.executable, "-m", "tests.support.slurm", "--version", version, "--", "sh", "-c", script]
    with subprocess.Popen(command, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True) as maker:
        try:
            conf, *pids = maker.stdout.readline().split()
        finally:
            maker.send_signal(signal.SIGKILL)

    assert len(pids) == 3
    eventually(lambda: not Path(conf).exists() and not any(map(is_alive, pids)), "the lab to end")
