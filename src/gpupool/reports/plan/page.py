"""A plan as a page to send to whoever signs for the GPUs."""

from typing import NamedTuple

from gpupool.domain.views.plans import PlanReport, TypePlan
from gpupool.reports.html_page import html_page
from gpupool.reports.plan import answer, costs, history, phrases, sizing
from gpupool.reports.plan.chart_keys import KeyedChart
from gpupool.reports.plan.demand_chart import demand_chart
from gpupool.reports.plan.prose import warning_sentences, without_folders
from gpupool.reports.plan.size_charts import cost_chart, waits_chart
from gpupool.reports.usage.headlines import Headline

MOST_ROWS = 15


class Bar(NamedTuple):
    name: str
    gpus: int
    parts: dict[str, float]
    """GPUs, by the palette's name for their colour."""


class TypeSections(NamedTuple):
    id: str
    """By position, since a type's name is people's text."""
    gpu_type: str
    plan: TypePlan
    bars: list[Bar]
    charts: dict[str, KeyedChart]


def plan_html(report: PlanReport) -> str:
    types = [
        TypeSections(f"type{number}", gpu_type, plan, _bars(report, plan), _charts(report, plan))
        for number, (gpu_type, plan) in enumerate(report.gpu_types.items(), 1)
    ]
    page = html_page(
        "plan.html",
        {f"{one.id}-{name}-chart": chart.figure for one in types for name, chart in one.charts.items()},
        report=report,
        types=types,
        headlines=_headlines(report),
        faults={name: text.replace("`", "") for name, text in history.fault_facts(report.faults).items()},
        warnings=warning_sentences(report),
        assumptions=[without_folders(report, one) for one in report.assumptions],
        most_rows=MOST_ROWS,
        answer=answer,
        costs=costs,
        history=history,
        phrases=phrases,
        sizing=sizing,
    )
    return page.decode()


def _charts(report: PlanReport, plan: TypePlan) -> dict[str, KeyedChart]:
    charts = {
        "demand": demand_chart(report, plan),
        "waits": waits_chart(report, plan),
        "cost": cost_chart(report, plan.money) if plan.money else None,
    }
    return {name: chart for name, chart in charts.items() if chart}


def _bars(report: PlanReport, plan: TypePlan) -> list[Bar]:
    def bar(name: str, gpus: int, spares: int) -> Bar:
        used = min(plan.mean_gpus, gpus - spares)
        return Bar(name, gpus, {"used": used, "free": gpus - spares - used, "standby": spares})

    spares = plan.spares
    return [
        *([bar("Today", plan.today_gpus, 0)] if plan.today_gpus else []),
        bar(
            answer.separate_pools(report).capitalize(),
            plan.separate_gpus,
            spares.separate_gpus if spares else 0,
        ),
        bar("One shared pool", plan.needed_gpus, spares.shared_gpus if spares else 0),
    ]


def _headlines(report: PlanReport) -> list[Headline]:
    needed, apart = answer.needed(report), answer.separate(report)
    about_need = " ".join(filter(None, (answer.by_type(report), answer.range_sentence(report))))
    found = [
        Headline(
            "One shared pool", [phrases.gpus(report, needed)], about_need or "For all the work together."
        ),
        Headline(
            answer.separate_pools(report).capitalize(),
            [phrases.gpus(report, apart)],
            "For the same work, sized by the same rule.",
        ),
    ]
    savings = answer.yearly_savings(report)
    if not savings:
        return [*found, Headline("Saving a year", [], "No price was given for a GPU-hour.")]
    if is_dearer := all(saving < 0 for saving in savings.values()):
        savings = {currency: -saving for currency, saving in savings.items()}
    title = "Extra cost a year" if is_dearer else "Saving a year"
    return [*found, Headline(title, answer.amounts(savings), answer.money_sentence(report))]
