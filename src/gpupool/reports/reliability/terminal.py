"""A report of reliability, for a terminal. The command prints the warnings itself."""

from collections.abc import Collection, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from gpupool.domain.views.reliability import CauseLoss, LostHours, ReliabilityReport
from gpupool.reports.reliability import answer
from gpupool.reports.reliability.answer import length, share
from gpupool.reports.tables import cell, facts
from gpupool.reports.wide_table import WideTable
from gpupool.reports.wording import UNKNOWN, hours_writer, money, percent, share_of

MOST_ROWS = 8
_LONGEST_CAUSE = 70


def reliability_page(report: ReliabilityReport) -> RenderableType:
    parts: list[RenderableType] = [
        _styled(answer.verdict(report), "bold"),
        *map(cell, answer.details(report)),
    ]
    if report.faults is None:
        return Group(*parts)
    if basis := answer.basis(report):
        parts.append(_styled(basis, "dim"))
    for section in _sections(report):
        parts += ["", section]
    return Group(*parts)


def _sections(report: ReliabilityReport) -> Iterator[RenderableType]:
    yield facts(answer.figures(report))
    if report.stages:
        yield _stages(report)
    for is_planned, total in ((False, report.lost), (True, report.planned)):
        if total and (causes := [one for one in report.causes if one.is_planned == is_planned]):
            yield _causes(causes, total)
    if report.worst_nodes:
        yield _nodes(report)
    if any(one.goodput < 1 for one in report.jobs):
        yield _jobs(report)
    if report.checkpoints:
        yield _checkpoints(report)


def _stages(report: ReliabilityReport) -> RenderableType:
    rows = [
        (
            one.stage,
            f"{one.repairs:,}",
            length(one.median_hours),
            length(one.mean_hours),
            share_of(one.mean_hours, report.mttr_hours or 0),
        )
        for one in report.stages
    ]
    return WideTable(["stage of repair"], ("repairs", "median", "mean of all", "share of mttr"), rows)


def _causes(causes: Sequence[CauseLoss], total: LostHours) -> RenderableType:
    hours, is_planned = hours_writer(total.down_gpu_hours), causes[0].is_planned
    has_redone = bool(total.redone_gpu_hours)

    def amounts(lost: LostHours) -> list[str]:
        costs = " + ".join(money(cost, currency) for currency, cost in lost.cost.items())
        is_nothing = not lost.down_gpu_hours and not lost.redone_gpu_hours
        redone = [hours(lost.redone_gpu_hours)] * has_redone
        return [
            hours(lost.down_gpu_hours),
            *redone,
            *[costs or ("-" if is_nothing else UNKNOWN)] * bool(total.cost),
        ]

    rows = [
        [_cause_name(one.cause), f"{one.outages:,}", length(one.mttr_hours), *amounts(one)]
        for one in causes[:MOST_ROWS]
    ]
    if len(causes) > 1:
        label = f"(all {len(causes):,} causes)" if len(causes) > MOST_ROWS else "(total)"
        rows.append([label, f"{sum(one.outages for one in causes):,}", "", *amounts(total)])
    name, *counts = ("planned", "outages", "mean") if is_planned else ("cause", "faults", "mttr")
    figures = [*counts, "gpu-hours down", *["done again"] * has_redone, *["cost"] * bool(total.cost)]
    return WideTable([name], figures, rows, counts[1:])


def _nodes(report: ReliabilityReport) -> RenderableType:
    rows = [
        [
            _in_pool(report, one.pool, one.node) + " (down)" * one.is_down_at_end,
            _cause_name(one.commonest_cause),
            f"{one.faults:,}",
            length(one.down_hours),
        ]
        for one in report.worst_nodes[:MOST_ROWS]
    ]
    return _first(("worst nodes", "commonest cause"), ("faults", "down"), rows, report.worst_nodes)


def _jobs(report: ReliabilityReport) -> RenderableType:
    jobs = [one for one in report.jobs if one.goodput < 1]
    shown, hours = jobs[:MOST_ROWS], hours_writer(max(one.gpu_hours for one in jobs))
    losses = {
        "to faults": [one.lost_to_faults_gpu_hours for one in shown],
        "to planned": [one.lost_to_planned_gpu_hours for one in shown],
        "to evictions": [one.lost_to_evictions_gpu_hours for one in shown],
    }
    kinds = [heading for heading, amounts in losses.items() if any(amounts)]
    rows = [
        [
            _in_pool(report, one.pool, f"{one.project}/{one.workload}"),
            one.user or "-",
            share(one.goodput),
            hours(one.gpu_hours),
            hours(sum(amounts[row] for amounts in losses.values())),
            *(hours(losses[kind][row]) for kind in kinds),
        ]
        for row, one in enumerate(shown)
    ]
    return _first(
        ("jobs that lost work", "user"), ("goodput", "gpu-hours", "lost", *kinds), rows, jobs, kinds
    )


def _checkpoints(report: ReliabilityReport) -> RenderableType:
    rows = [
        (
            f"{one.gpus:,}",
            f"{one.nodes:,}",
            length(one.mtbf_hours),
            length(one.interval_hours),
            percent(one.efficiency),
        )
        for one in report.checkpoints
    ]
    saving, resuming = (
        length(seconds / 3600) for seconds in (report.checkpoint_seconds, report.restart_seconds)
    )
    note = f"If saving takes {saving} (--checkpoint-time) and resuming {resuming} (--restart-time)."
    figures = "nodes", "fails every", "checkpoint every", "useful time"
    return Group(WideTable(["job's gpus"], figures, rows), _styled(note, "dim"))


def _first(
    names: Sequence[str],
    figures: Sequence[str],
    rows: Sequence[Sequence[str]],
    among: Collection[object],
    optional: Collection[str] = (),
) -> RenderableType:
    table = WideTable(names, figures, rows, optional)
    return Group(table, _styled("--json has more.", "dim")) if len(among) > len(rows) else table


def _cause_name(cause: str | None) -> str:
    if cause is None:
        return UNKNOWN
    return cause if len(cause) <= _LONGEST_CAUSE else f"{cause[: _LONGEST_CAUSE - 3]}..."


def _in_pool(report: ReliabilityReport, pool: str | None, name: str) -> str:
    return f"{pool}: {name}" if pool and len(report.pools) > 1 else name


def _styled(text: str, style: str) -> Text:
    styled = cell(text)
    styled.stylize(style)
    return styled
