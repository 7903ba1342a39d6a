"""A table of any length and any number of names, whose figures are never cut short."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style

from gpupool.reports.tables import printable

_GAP = "  "
_NARROWEST_NAMES = 20


class WideTable:
    """Names on the left, figures on the right.

    A row whose other names are empty has a label, which spans them.
    On a narrow terminal the `optional` figures go first, from the right; then the names share one column.
    """

    def __init__(
        self,
        names: Sequence[str],
        figures: Sequence[str],
        rows: Iterable[Sequence[str]],
        optional: Collection[str] = (),
    ) -> None:
        headings = [*names, *figures]
        self._lines = [[one.upper() for one in headings], *([*map(printable, row)] for row in rows)]
        self._names = len(names)
        self._widths = [0] * len(headings)
        widest_label = 0
        for line in self._lines:
            lengths = [*map(cell_len, line)]
            if not any(line[1 : self._names]):
                widest_label, lengths[0] = max(widest_label, lengths[0]), 0
            self._widths = [*map(max, self._widths, lengths)]
        self._widths[self._names - 1] += max(0, widest_label - self._width(range(self._names)))
        self._optional = [index for index, one in enumerate(headings) if one in optional]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        shown, spare = list(range(len(self._widths))), list(self._optional)
        while spare and self._width(shown) > options.max_width:
            shown.remove(spare.pop())
        figures = shown[self._names :]
        fits = self._width(shown) <= options.max_width
        room = None if fits else max(_NARROWEST_NAMES, options.max_width - self._width(figures) - len(_GAP))
        for number, line in enumerate(self._lines):
            for text in self._written(line, figures, room):
                yield Segment(text.rstrip(), None if number else Style(bold=True))
                yield Segment.line()

    def _width(self, columns: Sequence[int]) -> int:
        return sum(self._widths[column] + len(_GAP) for column in columns) - len(_GAP)

    def _written(self, line: Sequence[str], figures: Sequence[int], room: int | None) -> Iterator[str]:
        names = line[: self._names]
        if room is None and not any(names[1:]):
            label = _padded(names[0], self._width(range(self._names)))
        elif room is None:
            label = _GAP.join(map(_padded, names, self._widths))
        else:
            *above, last = chop_cells(" / ".join(filter(None, names)), room) or [""]
            yield from above
            label = _padded(last, room)
        yield _GAP.join([label, *(line[column].rjust(self._widths[column]) for column in figures)])


def _padded(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))
