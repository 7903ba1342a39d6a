"""The answer, in the sentences that both the terminal and the page begin with."""

from collections.abc import Mapping
from decimal import Decimal

from gpupool.domain.names import UNTYPED
from gpupool.domain.views.plans import Option, PlanReport, TypePlan
from gpupool.reports.plan.phrases import gpus, some, target, type_name, whole_money
from gpupool.reports.usage.parts import by_currency
from gpupool.reports.wording import listed, percent


def needed(report: PlanReport) -> int:
    return sum(plan.needed_gpus for plan in report.gpu_types.values())


def separate(report: PlanReport) -> int:
    return sum(plan.separate_gpus for plan in report.gpu_types.values())


def separate_pools(report: PlanReport) -> str:
    return "separate pools" if report.split_by == "pool" else f"a pool for each {report.split_by}"


def verdict(report: PlanReport) -> str:
    only_type = next(iter(report.gpu_types)) if len(report.gpu_types) == 1 else UNTYPED
    return comparison(report, needed(report), separate(report), only_type)


def comparison(report: PlanReport, shared: int, apart: int, gpu_type: str) -> str:
    needs, pools = f"needs {gpus(report, shared, gpu_type)}", separate_pools(report)
    if shared == apart:
        return f"Sharing saves nothing: one shared pool {needs}, the same as {pools}."
    if shared > apart:
        return f"Sharing needs more: one shared pool {needs}, against {apart:,} in {pools}."
    saving = f"{apart - shared:,} fewer ({percent(1 - shared / apart)})"
    return f"One shared pool {needs}, against {apart:,} in {pools}: {saving}."


def details(report: PlanReport) -> list[str]:
    found = [by_type(report), money_sentence(report), range_sentence(report)]
    return [*filter(None, found), *consequences(report)]


def consequences(report: PlanReport) -> list[str]:
    """The details that the page has no card for."""
    return [*filter(None, (against_today(report), _nothing_to_share(report), worse_off(report)))]


def basis(report: PlanReport) -> str:
    """What "needs" means."""
    plans = report.gpu_types.values()
    goals = [target(report)] * any(plan.teams for plan in plans)
    goals += ["services get the GPUs they ask for"] * any(plan.services for plan in plans)
    goal = f"so that {', and '.join(goals)}" if goals else "for the highest demand, so that nothing waits"
    spares = " and with spares for faults" * any(plan.spares for plan in plans)
    return f"Both are sized, in whole nodes{spares}, {goal}."


def by_type(report: PlanReport) -> str:
    if len(report.gpu_types) < 2:
        return ""
    parts = [f"{plan.needed_gpus:,} {type_name(name)}" for name, plan in report.gpu_types.items()]
    return f"GPU types are sized apart: {listed(parts)}."


def answer_options(plan: TypePlan) -> tuple[Option, Option]:
    """Separate, then shared."""
    return ("separate_replay", "shared_replay") if plan.replay else ("separate_peak", "shared_peak")


def yearly_costs(report: PlanReport, shared: bool) -> dict[str, Decimal]:
    """By currency, of the types that have a price."""
    return by_currency(
        (one.per_year, plan.money.currency)
        for plan in report.gpu_types.values()
        if plan.money
        for one in plan.money.options
        if one.option == answer_options(plan)[shared]
    )


def yearly_savings(report: PlanReport) -> dict[str, Decimal]:
    shared, apart = yearly_costs(report, shared=True), yearly_costs(report, shared=False)
    return {currency: apart[currency] - cost for currency, cost in shared.items() if currency in apart}


def amounts(by_currency: Mapping[str, Decimal]) -> list[str]:
    return [whole_money(amount, currency) for currency, amount in sorted(by_currency.items())]


def money_sentence(report: PlanReport) -> str:
    if not (costs := yearly_costs(report, shared=True)):
        return ""
    savings = yearly_savings(report)
    less = amounts({currency: saving for currency, saving in savings.items() if saving > 0})
    more = amounts({currency: -saving for currency, saving in savings.items() if saving < 0})
    changes = [f"{listed(some_of)} {word}" for some_of, word in ((less, "less"), (more, "more")) if some_of]
    change = f", {listed(changes)} than {separate_pools(report)}" if changes else ""
    return f"The shared pool costs {listed(amounts(costs))} a year{change}.{unpriced(report)}"


def unpriced(report: PlanReport) -> str:
    names = [type_name(name) for name, plan in report.gpu_types.items() if not plan.money]
    return f" That leaves out {listed(names)}, whose price is unknown." if names else ""


def likely_range(report: PlanReport) -> str:
    """With the answer's spares, so that the two compare. Empty if unknown."""
    if not report.replay or not (found := report.replay.shared_range):
        return ""
    spares = sum(plan.spares.shared_gpus for plan in report.gpu_types.values() if plan.spares)
    if found.high is None:
        return f"{found.low + spares:,} or more"
    return " to ".join(f"{end + spares:,}" for end in sorted({found.low, found.high}))


def range_sentence(report: PlanReport) -> str:
    if found := likely_range(report):
        return f"Allowing for how weeks differ, the likely need is {found}."
    return ""


def against_today(report: PlanReport) -> str:
    """Type by type, since a surplus of one does not make up for a lack of another."""
    return " ".join(
        _change(plan.today_gpus, plan.needed_gpus, f" {type_name(name)}" * (len(report.gpu_types) > 1))
        for name, plan in report.gpu_types.items()
        if plan.today_gpus is not None
    )


def _change(today: int, wanted: int, kind: str) -> str:
    if not (change := wanted - today):
        return f"Today there are {today:,}{kind}, as many as the shared pool needs."
    difference = f"{abs(change):,} {'more' if change > 0 else 'fewer'}"
    return f"Today there are {today:,}{kind}: the shared pool needs {difference}."


def worse_off(report: PlanReport) -> str:
    teams = [team for plan in report.gpu_types.values() for team in plan.teams]
    sentences = [
        f"{some(names)} would wait longer than {words}"
        for than, words in (("today", "today"), ("separate", "in a separate pool"))
        if (names := list(dict.fromkeys(team.team for team in teams if team.worse_off_than == than)))
    ]
    return f"Worse off: {'; '.join(sentences)}." if sentences else ""


def _nothing_to_share(report: PlanReport) -> str:
    if len({pool.pool for pool in report.pools}) == 1:
        return f"The history has only one {report.split_by}, so there is nothing to combine."
    return ""
