"""What depends on the size: each team's wait, and the cost."""

import math

from gpupool.domain.views.plans import Money, PlanReport, Trial, TypePlan
from gpupool.reports.figures import figure, label
from gpupool.reports.html_page import chart_text
from gpupool.reports.palette import OTHERS, SERIES
from gpupool.reports.plan.chart_keys import Key, KeyedChart, rule
from gpupool.reports.plan.demand_chart import pool_colours
from gpupool.reports.plan.phrases import gpus_heading, wait, whole_money

# So that lines differ on grey paper too.
_SYMBOLS = {
    "circle": "●",
    "square": "■",
    "diamond": "◆",
    "triangle-up": "▲",
    "triangle-down": "▼",
    "star": "★",
}
_WAIT_TICKS = (0, 60, 600, 3600, 6 * 3600, 2 * 86_400, 14 * 86_400, 90 * 86_400)
_SIZE_AXIS = {"nticks": 7, "tickformat": ",~r", "showgrid": False, "ticks": "outside", "tickcolor": OTHERS}


def waits_chart(report: PlanReport, plan: TypePlan) -> KeyedChart | None:
    if not plan.replay or not plan.teams or len(plan.trials) < 2:
        return None
    trials = _until_flat(plan.trials, plan.replay.shared)
    teams = _deciding_first(plan, plan.replay.shared)
    styles = [*zip(_colours(teams[: len(SERIES)], plan), _SYMBOLS, strict=False)]
    named, rest = [*zip(teams, styles, strict=False)], teams[len(styles) :]
    data = [_wait_line(team, trials, OTHERS, None) for team in rest]
    data += [_wait_line(team, trials, *style) for team, style in reversed(named)]
    shapes = [rule("x", plan.replay.shared, "solid")]
    keys = [Key(f"the answer{', before spares' * bool(plan.spares)}: {plan.replay.shared:,.0f}", "solid")]
    if report.max_wait_seconds is not None:
        shapes.append(rule("y", _height(report.max_wait_seconds), "dashed"))
        keys.append(Key(f"target: {wait(report.max_wait_seconds)}", "dashed"))
    keys += [Key(team, "symbol", colour, _SYMBOLS[symbol]) for team, (colour, symbol) in named]
    if rest:
        keys.append(Key(rest[0] if len(rest) == 1 else f"{len(rest):,} others", "solid", OTHERS))
    waits = [one for trial in plan.trials for one in trial.waits_seconds.values() if math.isfinite(one)]
    top = _height(max(60, report.max_wait_seconds or 0, *waits))
    x_axis = {"title": {"text": f"{gpus_heading(report)} in the shared pool"}, **_SIZE_AXIS}
    y_axis = {
        "title": {"text": "95% of jobs wait at most", "standoff": 12},
        "tickvals": [*map(_height, _WAIT_TICKS)],
        "ticktext": [*map(wait, _WAIT_TICKS)],
        "range": [-0.04 * top, 1.08 * top],
    }
    return KeyedChart(figure(data, 320, x_axis, y_axis, shapes=shapes), keys)


def _until_flat(trials: list[Trial], answer: float) -> list[Trial]:
    """Far sizes at which nobody waits would squeeze the rest into a corner. Two of them show the floor."""
    telling = [one.gpus for one in trials if any(one.waits_seconds.values())]
    return trials[: sum(one.gpus <= max([answer, *telling]) for one in trials) + 2]


def _deciding_first(plan: TypePlan, answer: float) -> list[str]:
    """The teams that are late nearest to the answer are why it is no smaller."""

    def distance(team: str) -> float:
        late = (abs(trial.gpus - answer) for trial in plan.trials if team in trial.late_teams)
        return min(late, default=math.inf)

    ranked = sorted(plan.teams, key=lambda one: (distance(one.team), -one.shared_seconds, -one.jobs))
    return [one.team for one in ranked]


def _colours(teams: list[str], plan: TypePlan) -> list[str]:
    """A team that is also a pool keeps the colour that it has in the chart of demand."""
    kept = {name: colour for name, colour in pool_colours(plan.timeline.mean_gpus).items() if name in teams}
    free = (colour for colour in SERIES if colour not in kept.values())
    return [kept.get(team) or next(free) for team in teams]


def _height(seconds: float) -> float:
    """Waits run from nothing to weeks. This is a log scale that has a zero."""
    return round(math.log10(1 + seconds / 30), 4)


def _wait_line(team: str, trials: list[Trial], colour: str, symbol: str | None) -> dict[str, object]:
    points = [(one.gpus, one.waits_seconds[team]) for one in trials if team in one.waits_seconds]
    return {
        "type": "scatter",
        "mode": "lines+markers" if symbol else "lines",
        "x": [gpus for gpus, _ in points],
        "y": [_height(seconds) if math.isfinite(seconds) else None for _, seconds in points],
        "hovertext": [f"{label(team, 60)}<br>{gpus:,} GPUs: {wait(seconds)}" for gpus, seconds in points],
        "hoverinfo": "text",
        "line": {"color": colour, "width": 2 if symbol else 1},
        "marker": {"color": colour, "symbol": symbol or "circle", "size": 7},
    }


def cost_chart(report: PlanReport, money: Money) -> KeyedChart | None:
    if len(money.mixes) < 2 or not (cheapest := money.cheapest_mix):
        return None
    currency = chart_text(money.currency)
    mixes = sorted({*money.mixes, cheapest}, key=lambda mix: mix.committed_gpus)
    line = {
        "type": "scatter",
        "mode": "lines",
        "x": [mix.committed_gpus for mix in mixes],
        "y": [float(mix.per_year) for mix in mixes],
        "hovertext": [
            f"{mix.committed_gpus:,} committed<br>{whole_money(mix.per_year, currency)} a year"
            for mix in mixes
        ],
        "hoverinfo": "text",
        "line": {"color": SERIES[0], "width": 2.5},
    }
    x_axis = {"title": {"text": f"{gpus_heading(report)} committed"}, **_SIZE_AXIS}
    y_axis = {"title": {"text": f"{currency} a year", "standoff": 12}, "rangemode": "tozero"}
    keys = [
        Key(f"cheapest: {cheapest.committed_gpus:,} committed", "solid"),
        Key("committed and on demand together", "solid", SERIES[0]),
    ]
    shapes = [rule("x", cheapest.committed_gpus, "solid")]
    return KeyedChart(figure([line], 280, x_axis, y_axis, shapes=shapes), keys)
