"""The few figures that a meeting begins with, each with the sentence that keeps it honest."""

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from gpupool.domain.views.usage import UsageReport
from gpupool.reports.commitment_terms import commitment_name, size
from gpupool.reports.usage.parts import UNTRACKED, by_currency, hours_name, knows_only_use
from gpupool.reports.wording import UNKNOWN, countdown, moment_name, money, monies, percent, roughly


class Headline(NamedTuple):
    title: str
    figures: list[str]
    """One for each currency. Empty if unknown."""
    sentence: str


def headlines(report: UsageReport, idle_cost: Mapping[str, Decimal]) -> list[Headline]:
    found = [_used(report)]
    if report.gpu_hours.get("used"):
        found.append(_busy(report))
    if report.gpu_hours.get("total") or report.total_cost:
        found.insert(0, _paid(report))
    if any(one.gpu_hours.get("total") for one in report.commitments):
        found.append(_unused(report))
    if idle_cost:
        sentence = (
            f"An estimate: {roughly(report.used.idle_gpu_hours or 0)} {hours_name(report)} were held by "
            "runs and did nothing, here at their commitments' prices. They count as used, not as unused."
        )
        figures = [f"about {roughly(float(cost))} {currency}" for currency, cost in sorted(idle_cost.items())]
        found.append(Headline("Cost of idle hours", figures, sentence))
    return found + _dates(report)


def _amounts(costs: Mapping[str, Decimal]) -> list[str]:
    return [money(cost, currency) for currency, cost in sorted(costs.items())]


def _paid(report: UsageReport) -> Headline:
    other = {
        currency: rest
        for currency, cost in report.total_cost.items()
        if (rest := cost - report.contract_cost.get(currency, 0))
    }
    if not report.total_cost:
        sentence = "No commitment with a price covers these GPUs. Prices come from pool.yaml."
    elif not report.contract_cost:
        sentence = (
            f"Other costs only. The cost of the GPUs is {UNKNOWN}: no commitment with a price covers them."
        )
    else:
        sentence = "All for commitments."
        if other:
            sentence = f"{monies(report.contract_cost)} for commitments, and {monies(other)} of other costs."
        priced = sum(one.gpu_hours.get("total", 0) for one in report.commitments if one.cost is not None)
        if (unpriced := round(report.gpu_hours.get("total", 0) - priced, 6)) > 0:
            sentence += f" It leaves out {roughly(unpriced)} {hours_name(report)} that have no price."
    return Headline("Cost of the period", _amounts(report.total_cost), sentence)


def _used(report: UsageReport) -> Headline:
    hours, unit = report.gpu_hours, hours_name(report)
    if not hours:
        return Headline("Used", [], f"{UNTRACKED[0].upper()}{UNTRACKED[1:]}.")
    if not hours["total"]:
        return Headline("Used", [f"0 {unit}"], "The record has no hours in this period.")
    unseen = hours.get("unknown", 0)
    if not (seen := round(hours["total"] - unseen, 9)):
        return Headline("Used", [], f"None of the {roughly(unseen)} {unit} was observed.")
    used = f"{roughly(hours['used'])} {unit}"
    if knows_only_use(report):
        return Headline("Used", [used], "Held by jobs. The source does not say how many more went unused.")
    if unseen and hours["used"] >= seen - 1e-6:
        return Headline(
            "Used", [used], f"Held by runs. What became of {roughly(unseen)} more was not observed."
        )
    sentence = f"Runs held {used} of {roughly(seen)}."
    if unseen:
        sentence += f" Another {roughly(unseen)} were not observed, and are left out."
    return Headline("Used", [percent(hours["used"] / seen)], sentence)


def _busy(report: UsageReport) -> Headline:
    busy, idle = report.used.busy_gpu_hours or 0, report.used.idle_gpu_hours or 0
    if not busy + idle:
        why = "Virtual GPUs have no readings" if report.virtual else "There are no GPU readings"
        return Headline("Busy while held", [], f"{why}. A GPU that is held is not always at work.")
    sentence = (
        f"GPUs were at work for {roughly(busy)} of the {roughly(busy + idle)} used hours that were measured."
    )
    if unmeasured := report.used.unmeasured_gpu_hours:
        sentence += f" Another {roughly(unmeasured)} have no reading."
    return Headline("Busy while held", [percent(busy / (busy + idle))], sentence)


def _unused(report: UsageReport) -> Headline:
    title, unit = "Cost of unused hours", hours_name(report)
    seen = [one for one in report.commitments if one.used_share is not None]
    if not seen:
        return Headline(title, [], "None of the committed hours was observed.")
    unused = sum(one.unused_gpu_hours for one in seen)
    sentence = f"{roughly(unused)} committed {unit} were held by no run"
    standby = sum(one.gpu_hours.get("standby", 0) for one in seen)
    sentence += f", {roughly(standby)} of them kept on standby for guarantees." if standby else "."
    if unpriced := sum(one.unused_gpu_hours for one in seen if one.unused_cost is None):
        sentence += f" {roughly(unpriced)} have no price."
    if unseen := sum(one.gpu_hours.get("unknown", 0) for one in report.commitments):
        sentence += f" The {roughly(unseen)} that were not observed may add to this."
    return Headline(title, _amounts(by_currency((one.unused_cost, one.currency) for one in seen)), sentence)


def _dates(report: UsageReport) -> list[Headline]:
    live = [one for one in report.commitments if one.state != "ended"]
    if not live:
        return []
    first = min(live, key=lambda one: one.end)
    sentence = f"{commitment_name(first, report)}, {size(first)}, ends {countdown(first.days_to_renewal)}."
    if first.notice_by is None or first.days_to_notice is None:
        sentence += " No notice date is stated."
    elif first.days_to_notice < 0:
        sentence += f" Its notice date, {moment_name(first.notice_by)}, has passed."
    else:
        sentence += f" Notice is due by {moment_name(first.notice_by)}, {countdown(first.days_to_notice)}."
    found = [Headline("Next renewal", [moment_name(first.end)], sentence)]
    notices = [
        (one.notice_by, one.days_to_notice, one)
        for one in live
        if one.notice_by and one.days_to_notice is not None and one.days_to_notice >= 0
    ]
    if notices:
        due, days, soonest = min(notices, key=lambda notice: (notice[0], notice[2] is not first))
        if soonest is not first:
            sentence = (
                f"Notice on {commitment_name(soonest, report)}, {size(soonest)}, is due {countdown(days)}."
            )
            found.append(Headline("Next notice date", [moment_name(due)], sentence))
    return found
