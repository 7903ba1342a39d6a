"""Each commitment's terms, use and dates, for a terminal."""

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from gpupool.domain.views.usage import UsageReport
from gpupool.reports.commitment_terms import HOW_TO_ADD, commitment_name, is_outside_period, terms, use
from gpupool.reports.tables import cell, facts
from gpupool.reports.wide_table import WideTable
from gpupool.reports.wording import UNKNOWN, countdown, money, percent, period_name


def commitments_page(report: UsageReport) -> RenderableType:
    if not report.commitments:
        then = "Then run `gpupool apply -f pool.yaml`, or with job files add `-f pool.yaml`"
        return Text(f"There are no commitments. {HOW_TO_ADD}. {then}.")
    parts: list[RenderableType] = [
        cell(f"Use from {period_name(report.start, report.end)} ({report.timezone})")
    ]
    for commitment in report.commitments:
        title = Text.assemble(
            (cell(commitment_name(commitment, report)).plain, "bold"), "  ", cell(commitment.state)
        )
        lines = facts([*terms(commitment).items(), *use(commitment, report).items()])
        parts += ["", title, Padding(lines, (0, 0, 0, 2), expand=False)]
    return Group(*parts)


def commitments_in_brief(report: UsageReport) -> RenderableType:
    rows = []
    for one in report.commitments:
        unused_cost = UNKNOWN if one.used_share is None else money(one.unused_cost, one.currency)
        figures = ("-", "-") if is_outside_period(one, report) else (percent(one.used_share), unused_cost)
        notice = "-" if one.days_to_notice is None else countdown(one.days_to_notice)
        rows.append(
            (commitment_name(one, report), f"{one.gpus:,}", *figures, notice, countdown(one.days_to_renewal))
        )
    return WideTable(["commitment"], ("gpus", "used", "unused cost", "notice", "ends"), rows, {"gpus"})
