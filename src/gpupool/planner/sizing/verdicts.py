"""What the replays of one GPU type come to, as a plan gives it."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Literal

from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS
from gpupool.domain.views.plans import ReplaySizes, ServiceCover, SizeRange, TeamWaits, Trial
from gpupool.planner.notes import Notes, about, listed
from gpupool.planner.sizing.cases import Work
from gpupool.planner.sizing.finding import Finding, Target
from gpupool.planner.sizing.sizer import Sized

_NOTICEABLE_MS = MINUTE_MS
_STARVED = 24
"""So many times the wait that is allowed, and at least a day, is worth a warning."""


def replay_sizes(sized: Sized, node_gpus: int, mean_gpus: float) -> ReplaySizes:
    separate = sum(finding.nodes for finding in sized.separate.values()) * node_gpus
    shared = sized.shared.nodes * node_gpus
    low, high = sized.range_nodes or (None, None)
    return ReplaySizes(
        separate=separate,
        shared=shared,
        separate_headroom=separate - mean_gpus,
        shared_headroom=shared - mean_gpus,
        shared_range=None if low is None else SizeRange(low=low * node_gpus, high=high and high * node_gpus),
    )


def trial_of(finding: Finding, node_gpus: int) -> Trial:
    return Trial(
        gpus=finding.nodes * node_gpus,
        meets_target=finding.meets_target,
        waits_seconds={
            team: math.inf if team in finding.stranded_teams else found.percentile_ms / SECOND_MS
            for team, found in finding.teams.items()
        },
        late_teams=finding.late_teams,
        short_services=sorted(finding.short_weeks),
        evictions=finding.evictions,
        lost_gpu_hours=finding.lost_gpu_ms / HOUR_MS,
    )


def team_waits(sized: Sized, today_ms: Mapping[str, int]) -> list[TeamWaits]:
    apart_ms = Counter[str]()
    for finding in sized.separate.values():
        apart_ms |= Counter({team: found.percentile_ms for team, found in finding.teams.items()})
    waits = []
    for team, found in sized.shared.teams.items():
        before: Literal["today", "separate"] = "today" if team in today_ms else "separate"
        is_worse = found.percentile_ms > today_ms.get(team, apart_ms[team]) + _NOTICEABLE_MS
        waits.append(
            TeamWaits(
                team=team,
                jobs=int(found.weekly_jobs.sum()),
                allowed_seconds=sized.target.allowed_ms[team] / SECOND_MS,
                today_seconds=today_ms[team] / SECOND_MS if team in today_ms else None,
                separate_seconds=apart_ms[team] / SECOND_MS,
                shared_seconds=found.percentile_ms / SECOND_MS,
                longest_shared_seconds=found.longest_ms / SECOND_MS,
                worse_off_than=before if is_worse else None,
            )
        )
    return waits


def service_covers(sized: Sized, work: Work) -> list[ServiceCover]:
    return [
        ServiceCover(
            name=load.name,
            kind=load.kind,
            guaranteed_gpus=work.guarantees[load.guarantee].gpus if load.guarantee else 0,
            peak_gpus=int(load.gpus.peak),
            separate_served=sized.separate[load.apart].served[load.name],
            shared_served=sized.shared.served[load.name],
        )
        for load in work.loads
    ]


def note_doubts(sized: Sized, asked: Target, node_gpus: int, of_type: str, notes: Notes) -> None:
    """`of_type` begins each warning where a plan has several types."""
    shared = sized.shared
    eased = [
        team for team, allowed_ms in sized.target.allowed_ms.items() if allowed_ms != asked.allowed_ms[team]
    ]
    if held_back := [*eased, *sorted(sized.target.excused)]:
        notes.warn(
            f"{of_type}a team's limit keeps {listed(held_back)} from the target at any size, so the size is "
            "the one beyond which more GPUs do not help"
        )
    if unsteady := [one.nodes for one in sized.tried if one.nodes > shared.nodes and not one.meets_target]:
        steady = [one.nodes for one in sized.tried if one.nodes > unsteady[-1]]
        safe = f" Every size that was tried from {steady[0] * node_gpus:,} on meets it" if steady else ""
        notes.warn(
            f"{of_type}waits do not fall steadily with size: {shared.nodes * node_gpus:,} GPUs meet the "
            "target, "
            f"but {listed(f'{nodes * node_gpus:,}' for nodes in unsteady)} do not.{safe}".rstrip(".")
        )
    if (given := sized.given) and given.meets_target and given.nodes < shared.nodes:
        notes.warn(
            f"{of_type}the given {given.nodes * node_gpus:,} GPUs happen to meet the target too, although "
            "the sizes just below the answer do not"
        )
    starved = {
        team: found.longest_ms
        for team, found in shared.teams.items()
        if found.longest_ms > _STARVED * max(sized.target.allowed_ms[team], HOUR_MS)
    }
    if starved:
        notes.warn(
            f"{of_type}the target leaves out each team's slowest 5% of jobs. In the shared pool, some of "
            f"{listed(starved)} wait up to {about(max(starved.values()))}"
        )
