"""What each option costs, and what to renew."""

from gpupool.domain.views.plans import Money, Option, PlanReport, Renewal, TypePlan
from gpupool.reports.plan.answer import answer_options
from gpupool.reports.plan.phrases import gpus, gpus_heading, whole_hours, whole_money
from gpupool.reports.text_table import TextTable
from gpupool.reports.wording import day_name, price

_OPTIONS: dict[Option, str] = {
    "today": "Today",
    "separate_peak": "Separate, by peak",
    "shared_peak": "Shared, by peak",
    "separate_replay": "Separate, by replay",
    "shared_replay": "Shared, by replay",
    "given": "The size asked about",
}


def options_table(report: PlanReport, plan: TypePlan, money: Money) -> TextTable:
    _, answer = answer_options(plan)
    base = next((one.per_year for one in money.options if one.option == answer), None)
    rows = [
        [
            _OPTIONS[one.option] + " (the answer)" * (one.option == answer),
            f"{one.gpus:,}",
            whole_money(one.per_year, money.currency),
            "" if base is None or one.option == answer else f"{one.per_year - base:+z,.0f} {money.currency}",
        ]
        for one in money.options
    ]
    return TextTable(
        names=["Option"],
        figures=[gpus_heading(report), "Cost a year", "Difference"],
        rows=rows,
        note=f"At {price(money.price_per_gpu_hour, money.currency)} a GPU-hour, paid whether used or not.",
    )


def mix_sentence(report: PlanReport, money: Money) -> str:
    if not (mix := money.cheapest_mix):
        return ""
    return (
        f"With the rest bought on demand at {price(money.on_demand_price, money.currency)} a GPU-hour, "
        f"so that nothing waits, it is cheapest to commit to {gpus(report, mix.committed_gpus)}: "
        f"{whole_money(mix.per_year, money.currency)} a year in all, "
        f"with {whole_hours(mix.on_demand_gpu_hours_per_year)} GPU-hours on demand."
    )


def mixes_table(report: PlanReport, money: Money) -> TextTable:
    rows = [
        [
            f"{mix.committed_gpus:,}",
            whole_hours(mix.on_demand_gpu_hours_per_year),
            whole_money(mix.per_year, money.currency),
        ]
        for mix in money.mixes
    ]
    names = [gpus_heading(report, "GPUs committed")]
    return TextTable(names=names, figures=["GPU-hours on demand", "Cost a year"], rows=rows)


def renewal_terms(report: PlanReport, renewal: Renewal) -> str:
    notice = f", notice by {day_name(renewal.notice_by)}" if renewal.notice_by else ""
    return f"{gpus(report, renewal.gpus)}, ends {day_name(renewal.end)}{notice}"
