import pytest

from benchmarks.replay.comparison import ProcessLog, compare_projects, compare_total, read_logs

LOGS = [ProcessLog("llm", 8, 0, 1000, 1100), ProcessLog("chat", 2, 0, 1050, 1150)]


@pytest.mark.parametrize(
    ("ledger", "holds"),
    [(1000, True), (1009, True), (991, True), (1011, False), (989, False), (0, False)],
)
def test_the_total_must_be_within_one_percent_either_way(ledger, holds):
    assert compare_total(ledger, LOGS).holds is holds


def test_a_replay_in_which_nothing_ran_confirms_nothing():
    assert not compare_total(0, []).holds


def test_time_charged_to_the_wrong_project_shows_although_the_total_agrees():
    projects = compare_projects({"llm": 800, "vision": 200}, LOGS)
    assert {name: one.holds for name, one in projects.items()} == {
        "llm": True,
        "chat": False,
        "vision": False,
    }


def test_a_process_that_logged_no_end_counts_against_the_ledger(tmp_path):
    (tmp_path / "whole.log").write_text("llm 8 0.0 1000.0 1100.0")
    (tmp_path / "killed.log").write_text("chat 2 0.0 1050.0")
    assert compare_total(1000, read_logs(tmp_path)) == (1000, 800)
