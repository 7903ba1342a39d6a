"""The sentences that a report of reliability begins with."""

from collections.abc import Iterator

from gpupool.domain.views.reliability import LostHours, ReliabilityReport
from gpupool.reports.wording import UNKNOWN, counted, listed, monies, period_name, roughly

_MOST_HOURS = 240
"""Longer times read better in days."""


def length(hours: float | None) -> str:
    if hours is None:
        return UNKNOWN
    if hours > _MOST_HOURS:
        return f"{roughly(hours / 24)} days"
    if hours >= 1:
        return f"{hours:.1f}".removesuffix(".0") + " h"
    return f"{roughly(hours * 60)} min" if hours * 60 >= 1 else f"{roughly(hours * 3600)} s"


def share(amount: float | None) -> str:
    """With as many nines as it has, so that a little downtime never reads as none."""
    if amount is None:
        return UNKNOWN
    written = (f"{amount:.{digits}%}" for digits in range(2, 6))
    return "100%" if amount == 1 else next((one for one in written if one[:3] != "100"), ">99.99999%")


def verdict(report: ReliabilityReport) -> str:
    if report.faults is None:
        return f"Reliability is {UNKNOWN}: no part of the period is on record."
    found = counted(report.faults, "fault") if report.faults else "No faults"
    if report.watched_hours:
        found += f" in {length(report.watched_hours)}"
    if report.mtbf_hours is not None and report.faults > 1:
        found += f", one every {length(report.mtbf_hours)}"
    sentences = [found]
    if report.mttr_hours is not None:
        sentences.append(f"{'A' if report.repairs > 1 else 'The'} repair took {length(report.mttr_hours)}")
        sentences[-1] += " on average" * (report.repairs > 1)
    if report.availability is not None:
        sentences.append(f"Availability was {share(report.availability)}")
    return " ".join(f"{one}." for one in sentences)


def details(report: ReliabilityReport) -> Iterator[str]:
    if (lost := report.lost) and (lost.down_gpu_hours or lost.redone_gpu_hours):
        redone = (
            f", {roughly(lost.redone_gpu_hours)} of them as work done again" if lost.redone_gpu_hours else ""
        )
        yield f"Faults cost {_amount(lost)}{redone}."
    if report.planned and (report.planned.down_gpu_hours or report.planned.redone_gpu_hours):
        yield f"Planned outages, which are no faults, took {_amount(report.planned)}."
    if report.open_at_start:
        earlier = counted(report.open_at_start, "fault")
        yield f"{earlier} began before the period, which adds downtime but nothing to MTBF or MTTR."
    if report.open_at_end:
        unended = (report.faults or 0) - report.repairs
        left_out = f" MTTR leaves out {unended:,} with no end yet." if unended else ""
        yield f"{counted(report.open_at_end, 'fault')} lasted beyond the period's end.{left_out}"


def basis(report: ReliabilityReport) -> str:
    parts = []
    if report.nodes and report.gpus:
        gpus = f"{roughly(report.gpus)} {'virtual ' * report.virtual}GPU{'s' * (report.gpus != 1)}"
        is_mean = report.nodes != round(report.nodes)
        parts.append(
            f"{roughly(report.nodes)} node{'s' * (report.nodes != 1)} with {gpus}{' on average' * is_mean}"
        )
    if report.start and report.end:
        parts.append(f"{period_name(report.start, report.end)} ({report.timezone})")
    if len(report.pools) > 1:
        parts.append(f"pools {listed(report.pools)}")
    return ", ".join(parts)


def figures(report: ReliabilityReport) -> Iterator[tuple[str, str]]:
    why = ": there was no fault" if report.faults == 0 else ""
    means = (report.mtbf_node_hours, "node-hours"), (report.mtbf_gpu_hours, "GPU-hours")
    others = "".join(f", or {roughly(amount)} {unit}" for amount, unit in means if amount)
    yield (
        "MTBF",
        f"{length(report.mtbf_hours)} between faults{others}" if report.mtbf_hours else UNKNOWN + why,
    )
    if report.repairs:
        median = f"; median {length(report.median_repair_hours)}, of {report.repairs:,} repairs"
        yield "MTTR", f"{length(report.mttr_hours)} until back in service{median * (report.repairs > 1)}"
    else:
        yield "MTTR", UNKNOWN + (": no fault is over" if report.faults else why)
    down = f"; faults took {roughly(report.down_node_hours)} node-hours" if report.down_node_hours else ""
    scope = " without --nodes" if report.nodes is None and report.watched_hours else ""
    yield "Availability", f"{share(report.availability)}{scope}{down}"
    if report.goodput is not None:
        yield "Goodput", f"{share(report.goodput)} of jobs' GPU-hours did not have to be done again"
    else:
        yield "Goodput", f"{UNKNOWN}: {'no job ran' if report.pools else 'a file of faults has no jobs'}"


def _amount(lost: LostHours) -> str:
    hours = f"{roughly(lost.down_gpu_hours + (lost.redone_gpu_hours or 0))} GPU-hours"
    at_least = "at least " * bool(lost.unpriced_gpu_hours)
    return f"{hours} ({at_least}{monies(lost.cost)})" if lost.cost else hours
