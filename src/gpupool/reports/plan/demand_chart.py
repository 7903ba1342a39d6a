"""Demand over time, stacked by pool, against the sizes."""

from collections.abc import Mapping
from datetime import timedelta

from gpupool.domain.views.plans import PlanReport, TypePlan
from gpupool.reports.figures import GRID, figure, label
from gpupool.reports.palette import OTHERS, SERIES
from gpupool.reports.plan.chart_keys import Dash, Key, KeyedChart, rule
from gpupool.reports.plan.phrases import gpus_heading

_PEAKS = "rgba(128,128,128,0.35)"


def demand_chart(report: PlanReport, plan: TypePlan) -> KeyedChart | None:
    timeline = plan.timeline
    if not timeline.peak_gpus:
        return None
    # Each value holds until the next, so the last needs an end.
    times, x_axis = _times(report, timeline.step_seconds, len(timeline.peak_gpus) + 1)

    def area(name: str, values: list[float], colour: str, **more: object) -> dict[str, object]:
        return {
            "type": "scatter",
            "mode": "lines",
            "x": times,
            "y": [round(value, 2) for value in (*values, values[-1])],
            "line": {"width": 0, "shape": "hv"},
            "fillcolor": colour,
            "hovertemplate": f"{label(name, 40)}: %{{y:,.1f}}<extra></extra>",
            **more,
        }

    layers = _layers(timeline.mean_gpus)
    data = [area("brief peak", timeline.peak_gpus, _PEAKS, fill="tozeroy")]
    data += [area(name, values, colour, stackgroup="pools") for name, values, colour in layers]
    sizes: list[tuple[str, int | None, Dash]] = [
        ("shared pool", plan.needed_gpus, "solid"),
        ("separate pools", plan.separate_gpus, "dashed"),
        ("today", plan.today_gpus, "dotted"),
    ]
    lines = [(name, gpus, dash) for name, gpus, dash in sizes if gpus is not None]
    top = max(1, *timeline.peak_gpus, *(gpus for _, gpus, _ in lines))
    y_axis = {
        "title": {"text": f"{gpus_heading(report)} wanted", "standoff": 12},
        "range": [0, top * 1.05],
        "tickformat": ",~r",
    }
    shapes = [rule("y", gpus, dash) for _, gpus, dash in lines]
    keys = [Key(f"{name}: {gpus:,}", dash) for name, gpus, dash in lines]
    keys += [*(Key(name, "area", colour) for name, _, colour in layers), Key("brief peaks", "area", _PEAKS)]
    hover = {"hovermode": "x unified", "hoverlabel": {"bgcolor": "#fff", "font": {"color": "#17202b"}}}
    return KeyedChart(figure(data, 340, x_axis, y_axis, shapes=shapes, **hover), keys)


def pool_colours(by_pool: Mapping[str, list[float]]) -> dict[str, str]:
    """Of the largest, as far as the palette goes."""
    return dict(zip(sorted(by_pool, key=lambda pool: -sum(by_pool[pool])), SERIES, strict=False))


def _layers(by_pool: Mapping[str, list[float]]) -> list[tuple[str, list[float], str]]:
    colours = pool_colours(by_pool)
    layers = [(pool, by_pool[pool], colour) for pool, colour in colours.items()]
    if rest := [pool for pool in by_pool if pool not in colours]:
        summed = [sum(step) for step in zip(*(by_pool[pool] for pool in rest), strict=True)]
        layers.append((rest[0] if len(rest) == 1 else f"{len(rest):,} others", summed, OTHERS))
    return layers


def _times(report: PlanReport, step_seconds: float, count: int) -> tuple[list[object], dict[str, object]]:
    axis: dict[str, object] = {"showgrid": False, "ticks": "outside", "tickcolor": GRID, "nticks": 6}
    offsets = [step * step_seconds for step in range(count)]
    if start := report.start:
        dates: list[object] = [f"{start + timedelta(seconds=one):%Y-%m-%d %H:%M:%S}" for one in offsets]
        form = "%-d %b<br>%Y" if report.days > 4 else "%H:%M<br>%-d %b"
        return dates, axis | {"type": "date", "tickformat": form, "hoverformat": "%-d %b %Y %H:%M"}
    unit, seconds = ("day", 86_400) if report.days > 2 else ("hour", 3600)
    numbers: list[object] = [round(one / seconds, 4) for one in offsets]
    return numbers, axis | {"tickprefix": f"{unit} ", "hoverformat": ".1f"}
