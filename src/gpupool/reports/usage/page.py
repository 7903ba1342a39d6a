"""The usage report as a page to present."""

from typing import NamedTuple

from gpupool.domain.views.usage import CommitmentInfo, UsageReport
from gpupool.reports import commitment_terms, wording
from gpupool.reports.figures import Chart
from gpupool.reports.html_page import html_page
from gpupool.reports.text_table import TextTable
from gpupool.reports.usage import html_tables
from gpupool.reports.usage import parts as usage_parts
from gpupool.reports.usage.breakdowns import Regroup, breakdowns, idle_cost
from gpupool.reports.usage.charts import MOST_BARS, breakdown_chart, timeline_chart
from gpupool.reports.usage.headlines import headlines
from gpupool.reports.usage.notes import cautions, glossary, notes
from gpupool.reports.usage.serving import serving_tables
from gpupool.reports.usage.timeline import steps, suitable_unit
from gpupool.reports.wording import HoursWriter

MOST_ROWS = 1000


class Panel(NamedTuple):
    id: str
    title: str
    chart: Chart | None
    table: TextTable


class Card(NamedTuple):
    commitment: CommitmentInfo
    name: str
    buckets: list[usage_parts.Part]
    use: dict[str, str]
    terms: dict[str, str]


def usage_html(report: UsageReport, regroup: Regroup) -> bytes:
    hours = wording.hours_writer(report.gpu_hours.get("total", 0))
    timeline = _timeline(report, hours)
    panels = [
        Panel(
            f"by-{key}",
            f"By {wording.heading(key).lower()}",
            breakdown_chart(view, key, html_tables.unnamed(key), hours),
            html_tables.charges_table(view, hours, MOST_BARS, detailed=False),
        )
        for key, view in breakdowns(report, regroup).items()
    ]
    used = report.gpu_hours.get("used")
    is_spread = report.overhead == "spread" and report.overhead_items
    return html_page(
        "usage.html",
        {panel.id: panel.chart.figure for panel in (timeline, *panels) if panel and panel.chart},
        report=report,
        wording=wording,
        hours=hours,
        unit=usage_parts.hours_name(report),
        headlines=headlines(report, idle_cost(report, regroup)),
        cautions=cautions(report),
        buckets=[] if usage_parts.knows_only_use(report) else usage_parts.buckets(report.gpu_hours),
        cuts=[
            html_tables.cut_table(cut, used, hours)
            for cut in usage_parts.cuts(report)
            if used and cut.is_known
        ],
        energy=usage_parts.energy(report),
        timeline=timeline,
        cards=[_card(one, report) for one in report.commitments],
        how_to_add=commitment_terms.HOW_TO_ADD.replace("`", ""),
        panels=panels,
        charges=html_tables.charges_table(report, hours, MOST_ROWS, detailed=True),
        spread=html_tables.spread_table(report, hours) if is_spread else None,
        serving=_serving(report, hours),
        notes=notes(report),
        glossary=glossary(report),
    )


def _timeline(report: UsageReport, hours: HoursWriter) -> Panel | None:
    unit = suitable_unit(report)
    shown = [step for step in steps(report, unit) if step.hours]
    if not shown or not report.gpu_hours.get("total"):
        return None
    chart = timeline_chart(report, shown, unit, hours)
    title = f"By {unit}{', against the commitment' if 'committed' in chart.legend else ''}"
    return Panel("timeline", title, chart, html_tables.timeline_table(report, shown, unit, hours))


def _serving(report: UsageReport, hours: HoursWriter) -> dict[str, TextTable]:
    titles = "Cost per million tokens", "Requests and tokens", "By key"
    return {
        title: TextTable(
            names=names,
            figures=figures,
            rows=rows[:MOST_ROWS],
            note=f"These are the {MOST_ROWS:,} largest of {len(rows):,} rows. xlsx and JSON have them all."
            * (len(rows) > MOST_ROWS),
        )
        for title, (names, figures, rows) in zip(titles, serving_tables(report, hours, "\n"), strict=True)
        if rows
    }


def _card(commitment: CommitmentInfo, report: UsageReport) -> Card:
    return Card(
        commitment,
        commitment_terms.commitment_name(commitment, report),
        usage_parts.buckets(commitment.gpu_hours),
        commitment_terms.use(commitment, report),
        commitment_terms.terms(commitment),
    )
