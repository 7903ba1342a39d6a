"""The look that every chart has."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpupool.reports.html_page import Figure, chart_text
from gpupool.reports.wording import visible

GRID = "rgba(128,128,128,0.25)"


class Chart(NamedTuple):
    figure: Figure
    legend: list[str]


def label(name: str, longest: int) -> str:
    name = visible(name)
    return chart_text(name if len(name) <= longest else f"{name[: longest - 1]}…")


def figure(
    data: Sequence[Mapping[str, object]],
    height: int,
    x_axis: Mapping[str, object],
    y_axis: Mapping[str, object],
    **more_layout: object,
) -> Figure:
    axis = {"automargin": True, "fixedrange": True, "zeroline": False, "gridcolor": GRID, "tickangle": 0}
    layout = {
        "barmode": "stack",
        "height": height,
        "showlegend": False,
        "hovermode": "closest",
        "margin": {"l": 8, "r": 16, "t": 8, "b": 8},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "xaxis": {**axis, **x_axis},
        "yaxis": {**axis, **y_axis},
    }
    return {"data": data, "layout": layout | more_layout}
