"""A plan's chart with its legend, whose lines differ in dashes as well as in colour."""

from typing import Literal, NamedTuple

from gpupool.reports.html_page import Figure

Dash = Literal["solid", "dashed", "dotted"]
_PLOTLY_DASHES = {"solid": "solid", "dashed": "7px,4px", "dotted": "2px,3px"}


class Key(NamedTuple):
    name: str
    mark: Dash | Literal["area", "symbol"]
    colour: str = "var(--ink)"
    symbol: str = ""


class KeyedChart(NamedTuple):
    figure: Figure
    keys: list[Key]


def rule(axis: Literal["x", "y"], value: float, dash: Dash) -> dict[str, object]:
    """A line right across the chart. The page's style gives it the colour of text."""
    across = "y" if axis == "x" else "x"
    return {
        "type": "line",
        f"{axis}0": value,
        f"{axis}1": value,
        f"{across}ref": "paper",
        f"{across}0": 0,
        f"{across}1": 1,
        "line": {"width": 1.5, "dash": _PLOTLY_DASHES[dash]},
    }
