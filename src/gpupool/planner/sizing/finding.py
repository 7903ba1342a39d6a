"""One replay, judged against the target and cut down to what a plan needs of it."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpupool.domain.units import WEEK_MS
from gpupool.planner.replay.jobs import Patience
from gpupool.planner.replay.scenario import Scenario
from gpupool.planner.replay.simulator import replay

PERCENTILE = 95


class Target(NamedTuple):
    allowed_ms: Mapping[str, int]
    """Each team's 95th-percentile wait."""
    excused: frozenset[str] = frozenset()
    """Services that no size would satisfy."""


class TeamFinding(NamedTuple):
    percentile_ms: int
    longest_ms: int
    weekly_jobs: NDArray[np.int64]
    weekly_late: NDArray[np.int64]


class Finding(NamedTuple):
    nodes: int
    teams: dict[str, TeamFinding]
    late_teams: list[str]
    short_weeks: dict[str, set[int]]
    """Of the services that are not excused."""
    is_too_small: bool
    """A job or a guarantee would never fit."""
    served: dict[str, float]
    evictions: int
    lost_gpu_ms: int
    stranded_teams: frozenset[str] = frozenset()
    """More than 5% of their jobs would never start."""

    @property
    def meets_target(self) -> bool:
        return not (self.late_teams or self.short_weeks or self.is_too_small)


def tolerated(jobs: int) -> int:
    """How many of this many jobs may wait longer than the percentile, by nearest rank."""
    return jobs * (100 - PERCENTILE) // 100


def percentile_of(waits_ms: NDArray[np.int64]) -> int:
    return int(np.sort(waits_ms)[-1 - tolerated(len(waits_ms))])


def try_size(scenario: Scenario, target: Target, nodes: int, gives_up: bool) -> Finding | None:
    """None if it gave up, which it does only once the target is out of reach."""
    jobs = scenario.jobs
    counts = Counter(ask.team for ask in jobs.asks)
    patience = Patience(target.allowed_ms, {team: tolerated(count) for team, count in counts.items()})
    playback = replay(scenario, nodes, patience if gives_up and not target.excused else None)
    if playback is None:
        return None
    waits_ms, submits_ms = np.array(playback.waits_ms, np.int64), np.array(jobs.submit_ms, np.int64)
    stranded = playback.stranded_jobs
    waits_ms[stranded] = max(playback.last_end_ms, scenario.length_ms) - submits_ms[stranded]
    numbers = {team: number for number, team in enumerate(sorted(counts))}
    owners = np.array([numbers[ask.team] for ask in jobs.asks])
    weeks = weeks_in(scenario.length_ms)
    week_of = np.minimum(submits_ms // WEEK_MS, weeks - 1)
    teams = {}
    for team, number in numbers.items():
        own_ms, own_weeks = waits_ms[owners == number], week_of[owners == number]
        weekly = (
            np.bincount(one, minlength=weeks)
            for one in (own_weeks, own_weeks[own_ms > target.allowed_ms[team]])
        )
        teams[team] = TeamFinding(percentile_of(own_ms), int(own_ms.max()), *weekly)
    late = {team for team, found in teams.items() if found.percentile_ms > target.allowed_ms[team]}
    short = {name: {min(week, weeks - 1) for week in of} for name, of in playback.short_weeks.items()}
    never_started = Counter(jobs.asks[job].team for job in stranded)
    return Finding(
        nodes,
        teams,
        sorted(late | never_started.keys()),
        {name: of for name, of in short.items() if name not in target.excused},
        bool(playback.stranded),
        playback.served,
        playback.evictions,
        playback.lost_gpu_ms,
        frozenset(team for team, count in never_started.items() if count > tolerated(counts[team])),
    )


def weeks_in(length_ms: int) -> int:
    """Days left over count as a week if they are most of one, and otherwise as part of the last."""
    return max(1, (length_ms + WEEK_MS // 2) // WEEK_MS)
