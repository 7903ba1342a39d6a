"""The usage report's charts, as Plotly figures."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, time

from gpupool.domain.views.usage import UsageReport
from gpupool.reports.figures import GRID, Chart, figure, label
from gpupool.reports.palette import COLOURS
from gpupool.reports.usage.timeline import Step, layers
from gpupool.reports.wording import HoursWriter, day_name, roughly

MOST_BARS = 12
_LONGEST_LABEL = 20
_MOST_TICKS = 5
_DAY_MS = 86_400_000


def step_name(step: Step, unit: str) -> str:
    if unit == "month":
        return f"{step.first_day:%b %Y}"
    return f"{'Week of ' if unit == 'week' else ''}{day_name(step.first_day)}"


def timeline_chart(report: UsageReport, steps: Sequence[Step], unit: str, hours: HoursWriter) -> Chart:
    """In GPUs on average, so that a short month or half a day does not look like a dip."""

    def hover(step: Step, name: str) -> str:
        amount = step.gpu_hours.get(name, 0)
        figures = f"{roughly(amount / step.hours)} GPUs, {hours(amount)} GPU-hours"
        return f"{step_name(step, unit)}<br>{name}: {figures}"

    stacked = layers(report, steps)
    edges = [
        (datetime.combine(step.first_day, time()), datetime.combine(step.next_day, time())) for step in steps
    ]
    middles = [(first + (last - first) / 2).isoformat() for first, last in edges]
    data: list[dict[str, object]] = [
        {
            "type": "bar",
            "name": name,
            "x": middles,
            "width": [(last - first).days * _DAY_MS * 0.86 for first, last in edges],
            "y": [step.gpu_hours.get(name, 0) / step.hours for step in steps],
            "hovertext": [hover(step, name) for step in steps],
            "hoverinfo": "text",
            "marker": {"color": COLOURS[name], "line": {"width": 0}},
        }
        for name in stacked
    ]
    if is_committed := any(step.committed_gpu_hours for step in steps):
        data.append(
            {
                "type": "scatter",
                "name": "committed",
                "mode": "lines",
                "x": [edge.isoformat() for pair in edges for edge in pair],
                "y": [step.committed_gpu_hours / step.hours for step in steps for _ in range(2)],
                "hoverinfo": "skip",
            }
        )
    ticks = range(0, len(steps), -(-len(steps) // _MOST_TICKS))
    form = (
        "{0.day} {0:%b}"
        if unit == "day"
        else "{0.day} {0:%b}<br>{0:%Y}"
        if unit == "week"
        else "{0:%b<br>%Y}"
    )
    x_axis = {
        "type": "date",
        "tickvals": [middles[tick] for tick in ticks],
        "ticktext": [form.format(steps[tick].first_day) for tick in ticks],
        "range": [edges[0][0].isoformat(), edges[-1][1].isoformat()],
        "ticks": "outside",
        "tickcolor": GRID,
        "showgrid": False,
    }
    y_axis = {"title": {"text": f"{'Virtual ' * report.virtual}GPUs, on average"}, "rangemode": "tozero"}
    return Chart(figure(data, 340, x_axis, y_axis), stacked + ["committed"] * is_committed)


def breakdown_chart(view: UsageReport, key: str, unnamed: str, hours: HoursWriter) -> Chart | None:
    """The largest by GPU-hours, which unlike money add up across currencies. None if there is only one."""
    is_measured = view.used.busy_gpu_hours is not None
    sums: dict[str, Counter[str]] = {}
    for row in view.rows:
        amounts = {"used": row.used_gpu_hours}
        if is_measured:
            amounts = {
                "busy": row.busy_gpu_hours or 0,
                "idle": row.idle_gpu_hours or 0,
                "unmeasured": row.unmeasured_gpu_hours,
            }
        name = getattr(row, key) or unnamed
        sums.setdefault(name, Counter()).update({**amounts, "standby": row.standby_gpu_hours})
    if len(sums) < 2:
        return None
    bars = sorted(sums.items(), key=lambda bar: -bar[1].total())[:MOST_BARS]
    stacked = [layer for layer in COLOURS if any(amounts[layer] for _, amounts in bars)]
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": layer,
            "y": list(range(len(bars))),
            "x": [amounts[layer] for _, amounts in bars],
            "hovertext": [f"{label(name, 60)}<br>{layer}: {hours(amounts[layer])}" for name, amounts in bars],
            "hoverinfo": "text",
            "marker": {"color": COLOURS[layer], "line": {"width": 0}},
        }
        for layer in stacked
    ]
    largest = f", the {len(bars)} largest of {len(sums):,}" if len(sums) > len(bars) else ""
    x_axis = {"title": {"text": f"{'Virtual ' * view.virtual}GPU-hours{largest}"}, "nticks": 6}
    y_axis = {
        "tickvals": list(range(len(bars))),
        "ticktext": [label(name, _LONGEST_LABEL) for name, _ in bars],
        "range": [len(bars) - 0.5, -0.5],
        "ticklabelstandoff": 8,
        "showgrid": False,
    }
    return Chart(figure(data, 60 + 30 * len(bars), x_axis, y_axis), stacked)
