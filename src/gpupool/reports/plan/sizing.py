"""The tables that compare sizes, and what each size does to teams and services."""

import math

from gpupool.domain.views.plans import PlanReport, Sizes, TeamWaits, Trial, TypePlan
from gpupool.reports.plan.phrases import gpus, gpus_heading, size, some, stated_percent, wait, whole_hours
from gpupool.reports.text_table import TextTable
from gpupool.reports.wording import counted, percent


def sizes_table(report: PlanReport, plan: TypePlan) -> TextTable:
    def compared(label: str, apart: float, shared: float) -> list[str]:
        return [label, size(apart), size(shared), size(apart - shared)]

    def with_headroom(label: str, sizes: Sizes) -> list[list[str]]:
        headroom = [
            "  headroom over mean use",
            size(sizes.separate_headroom),
            size(sizes.shared_headroom),
            "",
        ]
        return [compared(label, sizes.separate, sizes.shared), headroom]

    rows = with_headroom("By peak: nothing ever waits", plan.peak)
    # No saving: pools that each have enough for 95% of the time do not all have it at once.
    rows += [
        [f"  enough {stated_percent(one.percent)} of the time", size(one.separate), size(one.shared), ""]
        for one in plan.peak.percentiles
    ]
    if plan.replay:
        rows += with_headroom("By replay: the target is met", plan.replay)
    if plan.spares:
        rows.append(compared("Spares for faults", plan.spares.separate_gpus, plan.spares.shared_gpus))
    label = f"Needed: by {'replay' if plan.replay else 'peak'}, in nodes of {plan.node_gpus:,}"
    return TextTable(
        names=[gpus_heading(report)],
        figures=["Separate", "Shared", "Saving"],
        rows=rows,
        total=compared(label, plan.separate_gpus, plan.needed_gpus),
        note=_spares(plan),
    )


def _spares(plan: TypePlan) -> str:
    if not plan.spares:
        return ""
    return (
        f"Spares keep the pool at full size {stated_percent(100 * plan.spares.availability)} of the time, "
        f"when each node works {100 * plan.spares.node_availability:.4g}% of the time."
    )


def waits_table(plan: TypePlan, most_rows: int) -> TextTable | None:
    """Those that would be worse off come first, and none of them is left out."""
    if not plan.teams:
        return None
    ranked = sorted(plan.teams, key=lambda team: (not team.worse_off_than, -team.shared_seconds, -team.jobs))
    shown = ranked[: max(most_rows, sum(bool(team.worse_off_than) for team in ranked))]
    any_worse = bool(ranked[0].worse_off_than)

    def row(team: TeamWaits) -> list[str]:
        waits = team.separate_seconds, team.shared_seconds, team.today_seconds, team.allowed_seconds
        worse = ["yes" if team.worse_off_than else ""] * any_worse
        return [team.team, *map(wait, waits), wait(team.longest_shared_seconds), f"{team.jobs:,}", *worse]

    note = "95% of a team's jobs wait no longer than this. Longest is its one worst wait when shared."
    if rest := ranked[len(shown) :]:
        note += f" Not shown: {counted(len(rest), 'team')} whose wait is no longer."
    return TextTable(
        names=["Team's wait"],
        figures=["Separate", "Shared", "Today", "Allowed", "Longest", "Jobs", *["Worse off"] * any_worse],
        rows=[*map(row, shown)],
        note=note,
    )


def services_table(plan: TypePlan) -> TextTable | None:
    if not plan.services:
        return None
    rows = [
        [one.name, *map(percent, served), f"{one.peak_gpus:,}", f"{one.guaranteed_gpus:,}"]
        for one in plan.services
        for served in [(one.separate_served, one.shared_served)]
    ]
    return TextTable(
        names=["Service"],
        figures=["Served, separate", "Served, shared", "Peak", "Guaranteed"],
        rows=rows,
        note="Served is the share of the GPU time wanted that was ready. The others are GPUs.",
    )


def trials_table(report: PlanReport, plan: TypePlan) -> TextTable:
    answer = plan.replay and plan.replay.shared
    rows = [
        [
            f"{trial.gpus:,}{' (the answer)' * (trial.gpus == answer)}",
            _outcome(trial),
            wait(max(trial.waits_seconds.values())) if trial.waits_seconds else "",
            f"{trial.evictions:,}",
            whole_hours(trial.lost_gpu_hours),
        ]
        for trial in plan.trials
    ]
    figures = ["Slowest team's wait", "Jobs interrupted", "GPU-hours redone"]
    return TextTable(names=[gpus_heading(report), "Target"], figures=figures, rows=rows)


def _outcome(trial: Trial) -> str:
    let_down = some([*trial.late_teams, *trial.short_services])
    return "met" if trial.meets_target else f"missed{' for ' * bool(let_down)}{let_down}"


def given_sentence(report: PlanReport, trial: Trial, gpu_type: str) -> str:
    pool = f"A shared pool of {gpus(report, trial.gpus, gpu_type)}"
    misses = []
    if trial.late_teams:
        misses.append(f"{some(trial.late_teams)} would wait too long")
    if trial.short_services:
        misses.append(f"{some(trial.short_services)} would be short of GPUs")
    outcome = "meets" if trial.meets_target else "misses"
    sentences = [f"{pool} {outcome} the target{': ' * bool(misses)}{'; '.join(misses)}."]
    if (spares := report.gpu_types[gpu_type].spares) and spares.given_gpus:
        sentences.append(f"That takes {spares.given_gpus:,} more as spares for faults.")
    if math.inf in trial.waits_seconds.values():
        sentences.append("Some jobs would never start.")
    elif trial.waits_seconds:
        sentences.append(f"The slowest team's wait is {wait(max(trial.waits_seconds.values()))}.")
    if trial.evictions or trial.lost_gpu_hours:
        sentences.append(
            f"Jobs are interrupted {counted(trial.evictions, 'time')} to make room, "
            f"and {whole_hours(trial.lost_gpu_hours)} GPU-hours are redone."
        )
    return " ".join(sentences)
