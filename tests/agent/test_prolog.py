"""A prolog that fails drains its node."""

import subprocess
import time

import pytest

from gpupool.runner.slurm_spool import PROLOG_PATH, RUNS_MODE

JOB = {"SLURMD_NODENAME": "n1", "SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "2,3"}


def run_prolog(root, environment):
    result = subprocess.run([PROLOG_PATH, root], env=environment, capture_output=True, umask=0o077)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_it_makes_the_folders_and_records_the_gpus(tmp_path):
    run_prolog(tmp_path / "spool", JOB)
    node = tmp_path / "spool" / "n1"
    modes = [path.stat().st_mode & 0o7777 for path in (node.parent, node, node / "runs")]
    assert modes == [0o755, 0o755, RUNS_MODE]
    [record] = (node / "jobs").iterdir()
    job_id, seconds, _ = record.name.split(".")
    assert (job_id, record.read_text()) == ("7", "2,3\n")
    assert abs(int(seconds) - time.time()) < 10


@pytest.mark.parametrize("absent", JOB)
def test_it_records_nothing_without(tmp_path, absent):
    run_prolog(tmp_path, {name: value for name, value in JOB.items() if name != absent})
    assert not list(tmp_path.glob("*/jobs/*"))
    assert (tmp_path / "n1" / "runs").exists() == (absent != "SLURMD_NODENAME")


def test_it_succeeds_where_it_cannot_write(tmp_path):
    (tmp_path / "file").touch()
    run_prolog(tmp_path / "file", JOB)
