"""Writing a workbook in which text stays text, numbers and dates are real, and no row is lost."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from gpupool.reports.wording import UNKNOWN, visible

SHEET_ROWS = 1_048_576
_CELL_CHARACTERS = 32_767
_CUT_MARK = "... (cut: a cell holds no more)"
_WIDEST_COLUMN = 45
_TALLEST_ROW = 409
_PARAGRAPH_CHARACTERS = 75
_ROWS_THAT_SET_WIDTHS = 500

_STYLES: dict[str, dict[str, object]] = {
    "text": {},
    "wrapped": {"text_wrap": True},
    "label": {"bold": True},
    "title": {"bold": True, "font_size": 16},
    "heading": {"bold": True, "bg_color": "#1f3a56", "font_color": "#ffffff", "text_wrap": True},
    "unknown": {"italic": True, "font_color": "#666666", "align": "right"},
    # Small amounts get more decimals, so that minutes never read as 0.
    "amount": {"num_format": "[=0]0.00;[<0.01]0.0000;#,##0.00"},
    "money": {"num_format": "#,##0.00"},
    "price": {"num_format": "#,##0.00####"},
    "count": {"num_format": "#,##0"},
    "share": {"num_format": "0.0%"},
    "day": {"num_format": "yyyy-mm-dd", "align": "left"},
    "month": {"num_format": "yyyy-mm", "align": "left"},
    "moment": {"num_format": "yyyy-mm-dd hh:mm", "align": "left"},
}

Cell = str | float | Decimal | date | None
"""None is unknown, and "" does not apply."""


class Column(NamedTuple):
    heading: str
    style: str = "text"


class Sheets:
    def __init__(self, workbook: Any) -> None:
        self.workbook = workbook
        self._formats: dict[tuple[str, bool], Any] = {}

    def put(self, sheet: Any, row: int, column: int, value: Cell, style: str = "text") -> None:
        if value is None:
            sheet.write_string(row, column, UNKNOWN, self._format("unknown"))
        elif isinstance(value, str):
            if value:
                # The prefix keeps a name text even after someone edits its cell.
                sheet.write_string(row, column, _fitting(value), self._format(style, value[0] in "=+-@"))
        elif isinstance(value, datetime):
            style = "day" if value.time() == time() else "moment"
            sheet.write_datetime(row, column, value.replace(tzinfo=None), self._format(style))
        elif isinstance(value, date):
            sheet.write_datetime(row, column, value, self._format("month" if style == "month" else "day"))
        else:
            sheet.write_number(row, column, float(value), self._format(style))

    def paragraph(self, sheet: Any, row: int, columns: range, text: str) -> None:
        # Excel does not fit the height of merged cells by itself.
        sheet.set_row(row, min(_TALLEST_ROW, 15 * (len(text) // _PARAGRAPH_CHARACTERS + 1) + 4))
        sheet.merge_range(row, columns[0], row, columns[-1], "", self._format("wrapped"))
        self.put(sheet, row, columns[0], text, "wrapped")

    def block(self, sheet: Any, top: int, columns: Sequence[Column], rows: Iterable[Sequence[Cell]]) -> int:
        """Returns the row below it."""
        for index, column in enumerate(columns):
            self.put(sheet, top, index, column.heading, "heading")
        last = top
        for last, row in enumerate(rows, top + 1):
            for index, (column, value) in enumerate(zip(columns, row, strict=True)):
                self.put(sheet, last, index, value, column.style)
        return last + 1

    def table(self, name: str, columns: Sequence[Column], rows: Iterable[Sequence[Cell]]) -> None:
        """A sheet of its own, continued on "NAME 2" and so on."""
        remaining, number = iter(rows), 1
        while (page := list(islice(remaining, SHEET_ROWS - 1))) or number == 1:
            sheet = self.workbook.add_worksheet(name if number == 1 else f"{name} {number}")
            for index, column in enumerate(columns):
                sample = (row[index] for row in page[:_ROWS_THAT_SET_WIDTHS])
                sheet.set_column(index, index, _width(column, sample))
            sheet.set_row(0, 32)
            self.block(sheet, 0, columns, page)
            sheet.freeze_panes(1, 1)
            sheet.autofilter(0, 0, len(page), len(columns) - 1)
            sheet.repeat_rows(0)
            sheet.set_landscape()
            sheet.fit_to_pages(1, 0)
            number += 1

    def _format(self, style: str, quoted: bool = False) -> Any:
        if (style, quoted) not in self._formats:
            properties = {**_STYLES[style], "valign": "top", "quote_prefix": quoted}
            self._formats[style, quoted] = self.workbook.add_format(properties)
        return self._formats[style, quoted]


def _fitting(text: str) -> str:
    text = visible(text)
    # Excel counts UTF-16 units, of which a character takes up to two.
    if len(text) * 2 <= _CELL_CHARACTERS or len(units := text.encode("utf-16-le")) <= 2 * _CELL_CHARACTERS:
        return text
    return units[: 2 * (_CELL_CHARACTERS - len(_CUT_MARK))].decode("utf-16-le", "ignore") + _CUT_MARK


def _width(column: Column, sample: Iterable[Cell]) -> int:
    def length(value: Cell) -> int:
        if isinstance(value, float | Decimal):
            return len(f"{value:,.2f}")
        return 16 if isinstance(value, datetime) else len(str(value))

    longest_word = max(map(len, column.heading.split()))
    return min(
        _WIDEST_COLUMN, max([10, longest_word + 2, len(column.heading) // 2 + 3, *map(length, sample)]) + 2
    )
