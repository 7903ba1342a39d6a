"""What a complaint of Slurm's commands is taken for. Scripts stand in for the commands."""

import os

import pytest

from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm.commands import DirectCommands, Refused

CUT_OFF = [
    "slurm_load_reservations error: Broken pipe",
    "slurm_load_jobs error: Zero Bytes were transmitted or received",
    "slurm_load_node: Connection reset by peer",
    "slurm_load_partitions: Message receive failure",
]


@pytest.fixture
def complaining(tmp_path, monkeypatch):
    """Makes a command that fails so many times and then answers. Gives the file that counts its calls."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def make(program, complaint, times):
        calls, script = tmp_path / "calls", tmp_path / program
        script.write_text(
            f"#!/bin/sh\nprintf . >>{calls}\n"
            f"[ $(wc -c <{calls}) -gt {times} ] && exec echo answer\necho '{complaint}' >&2\nexit 1\n"
        )
        script.chmod(0o755)
        return calls

    return make


@pytest.mark.parametrize("complaint", CUT_OFF)
@pytest.mark.parametrize("question", ["scontrol --oneliner show reservation", "squeue --all"])
def test_a_question_that_is_cut_off_is_asked_again(complaining, complaint, question):
    complaining(question.split()[0], complaint, times=1)
    assert DirectCommands().run(*question.split()) == "answer\n"


def test_it_is_asked_only_twice(complaining):
    calls = complaining("sinfo", CUT_OFF[0], times=9)
    with pytest.raises(Unavailable, match=r"slurmctld does not answer: .*Broken pipe"):
        DirectCommands().run("sinfo")
    assert calls.read_text() == ".."


@pytest.mark.parametrize("complaint", CUT_OFF)
@pytest.mark.parametrize("order", ["sbatch --parsable", "scontrol requeue 7", "sacctmgr -i add user show"])
def test_an_order_that_is_cut_off_is_neither_refused_nor_repeated(complaining, complaint, order):
    calls = complaining(order.split()[0], complaint, times=1)
    with pytest.raises(Unavailable):
        DirectCommands().run(*order.split())
    assert calls.read_text() == "."


@pytest.mark.parametrize(
    ("complaint", "error"),
    [("Unable to contact slurm controller (connect failure)", Unavailable), ("Invalid job id", Refused)],
)
def test_a_daemon_that_is_away_or_says_no_is_not_asked_again(complaining, complaint, error):
    calls = complaining("squeue", complaint, times=1)
    with pytest.raises(error):
        DirectCommands().run("squeue")
    assert calls.read_text() == "."


def test_both_tries_share_one_deadline(complaining):
    script = complaining("squeue", CUT_OFF[0], times=1).with_name("squeue")
    script.write_text(script.read_text().replace("echo answer", "sleep 60"))
    with pytest.raises(Unavailable, match=r"took over [12] s"):
        DirectCommands().run("squeue", deadline_s=3)
