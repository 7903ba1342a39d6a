"""How long each team may wait, and how long it does today."""

from collections.abc import Mapping

import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.planner.notes import Notes, about, listed
from gpupool.planner.question import DEFAULT_MAX_WAIT_MS
from gpupool.planner.sizing.finding import Target, percentile_of


def waits_today_ms(jobs: pl.DataFrame) -> dict[str, int]:
    """Of the teams whose jobs have both a submission and a start."""
    known = jobs.select("team", "waited_ms").drop_nulls().partition_by("team", as_dict=True)
    return {team: percentile_of(rows["waited_ms"].to_numpy()) for (team,), rows in known.items()}


def target_for(
    teams: list[str], max_wait_ms: int | None, today_ms: Mapping[str, int], notes: Notes
) -> Target:
    if max_wait_ms is not None:
        return Target(dict.fromkeys(teams, max_wait_ms))
    if unknown := [team for team in teams if team not in today_ms]:
        notes.warn(
            f"today's waits of {listed(unknown)} are unknown, so {about(DEFAULT_MAX_WAIT_MS)} is allowed"
        )
    return Target({team: today_ms.get(team, DEFAULT_MAX_WAIT_MS) for team in teams})


def check_waits_are_known(runs: pl.DataFrame) -> None:
    if not (runs["has_start"] & runs["submit_ms"].is_not_null()).any():
        raise InvalidInput(
            "--max-wait today needs jobs with both a submission and a start, and the history has none. "
            "Give a duration instead, like --max-wait 1h"
        )
