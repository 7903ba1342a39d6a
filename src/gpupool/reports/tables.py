"""The look that every table has. Cells are always plain text, never markup."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from rich.table import Table
from rich.text import Text

_STATE_STYLES = {
    **dict.fromkeys(("running", "ready", "succeeded"), "green"),
    **dict.fromkeys(("waiting", "starting", "stopping", "updating", "evicted", "draining"), "yellow"),
    **dict.fromkeys(("failed", "degraded", "timed_out", "lost", "down", "unknown"), "red"),
}


def cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, datetime):
        return Text(value.isoformat(timespec="seconds"))
    return Text(printable("-" if value is None else str(value)))


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def state_cell(state: str) -> Text:
    return Text(state, style=_STATE_STYLES.get(state, ""))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], numbers: Collection[str] = ()) -> Table:
    """The last column wraps when the terminal is narrow. `numbers` are aligned to the right."""
    built = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        wraps = heading is headings[-1]
        justify = "right" if heading in numbers else "left"
        built.add_column(heading.upper(), justify=justify, no_wrap=not wraps, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        built.add_row(*map(cell, row))
    return built


def facts(pairs: Iterable[tuple[str, object]]) -> Table:
    """Labels with their values. Those without a value are left out."""
    built = Table.grid(padding=(0, 2))
    built.add_column(style="bold", no_wrap=True)
    built.add_column(overflow="fold")
    for label, value in pairs:
        if value is not None:
            built.add_row(Text(label), cell(value))
    return built
