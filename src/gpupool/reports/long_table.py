"""A table that may have thousands of rows. Rich takes half a millisecond to lay out each."""

import textwrap
from collections.abc import Collection, Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from gpupool.reports.tables import cell, table

MOST_LAID_OUT = 200
_GAP = "  "
_NARROWEST_NOTE = 20


def long_table(
    headings: Sequence[str], rows: Sequence[Sequence[object]], numbers: Collection[str] = ()
) -> RenderableType:
    return table(headings, rows, numbers) if len(rows) <= MOST_LAID_OUT else _Columns(headings, rows, numbers)


class _Columns:
    """It looks like `table`. Where the terminal is too narrow, a row goes on in the next line."""

    def __init__(
        self, headings: Sequence[str], rows: Sequence[Sequence[object]], numbers: Collection[str]
    ) -> None:
        self._rows = [
            [Text(one.upper(), "bold") for one in headings],
            *(list(map(cell, row)) for row in rows),
        ]
        self._widths = [max(cell_len(row[at].plain) for row in self._rows) for at in range(len(headings) - 1)]
        self._is_number = [one in numbers for one in headings[:-1]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        indent = sum(self._widths) + len(_GAP) * len(self._widths)
        is_cramped = options.max_width - indent < _NARROWEST_NOTE
        indent = len(_GAP) if is_cramped else indent
        room = max(1, options.max_width - indent)
        for *texts, note in self._rows:
            for text, width, is_number in zip(texts, self._widths, self._is_number, strict=True):
                padding = " " * (width - cell_len(text.plain))
                padded = padding + text.plain if is_number else text.plain + padding
                yield Segment(padded + _GAP, console.get_style(text.style) if text.style else None)
            lines = [note.plain] if len(note.plain) <= room else textwrap.wrap(note.plain, room)
            lines = ["", *lines] if is_cramped and note.plain else lines
            yield Segment(
                f"\n{' ' * indent}".join(lines), console.get_style(note.style) if note.style else None
            )
            yield Segment.line()
