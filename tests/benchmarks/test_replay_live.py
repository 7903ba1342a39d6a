import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.replay import traces
from benchmarks.replay.playback import play
from benchmarks.replay.report import describe_activity, describe_agreement
from benchmarks.replay.scenario import build_scenario
from tests.support.needs import SHARED_DATA, shared_data

pytestmark = pytest.mark.slow


def test_a_short_replay_runs_every_job_and_answers_every_request():
    """Its processes live for under a second, so how closely the ledger agrees is left to the benchmark."""
    for trace in traces.SOURCES:
        shared_data(trace)
    scenario = build_scenario(SHARED_DATA, seconds=8, nodes=3)

    outcome = play(scenario)

    printed = f"{describe_activity(scenario, outcome)}\n{describe_agreement(outcome)}"
    assert outcome.verification.passed, printed
    assert not outcome.activity.request_failures, printed
    assert len(outcome.jobs) == len(scenario.jobs)
    assert {job.state for job in outcome.jobs} == {"succeeded", "stopped"}, printed
    assert any(job.evictions for job in outcome.jobs), printed
    # A process that is stopped while its interpreter starts leaves no log, but none may run unrecorded.
    succeeded = sum(job.state == "succeeded" for job in outcome.jobs)
    assert succeeded < len(outcome.logs) <= outcome.tasks_started, printed
    # Wide enough for any machine, and still too narrow for runs that are lost or counted twice.
    assert abs(outcome.total.difference) < 0.5, printed
    assert all(project.ledger > 0 for project in outcome.projects.values()), printed


def test_missing_data_is_named_with_its_source(tmp_path):
    command = [sys.executable, "-m", "benchmarks.replay", "--data", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert f"{tmp_path / traces.JOBS}. Put the ITP traces of microsoft/elasticflow-traces" in done.stderr
