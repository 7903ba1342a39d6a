"""An xlsx workbook: the first sheet that has the most known columns. A line is a row of that sheet."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, NamedTuple

import fastexcel
import polars as pl

from gpupool.readers import limits
from gpupool.readers.options import ReadOptions
from gpupool.readers.origin import Origin, shown
from gpupool.readers.tables.source import check_unpacked
from gpupool.readers.tables.table import LINE, Batch, Knows, Table, Wanted

_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{0,9})([0-9]{1,12})""")
# A length of time is stored as a moment, counted from the last day of 1899.
_LENGTH = r"^(?:1899-12-3[01]|1900-\d\d-\d\d) "


class _Sheet(NamedTuple):
    name: str
    cells: pl.DataFrame
    known: int
    header_line: int


def workbook_table(data: bytes, knows: Knows, options: ReadOptions, origin: Origin) -> Table:
    try:
        _check_size(data, origin)
        book = fastexcel.read_excel(data)
        sheets = [_sheet(book, name, knows) for name in book.sheet_names]
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        raise origin.refusal(None, "this workbook is damaged or locked. Save it again, or as CSV") from None
    sheet = max(sheets, key=lambda one: (one.known, one.cells.height > 0), default=None)
    if sheet is not None and sheet.known < 3 and len(options.columns) == sheet.cells.width > 0:
        return Table(origin, options.columns, partial(_read, sheet._replace(header_line=0)))
    if sheet is None or not sheet.known:
        raise origin.refusal(
            None,
            "no sheet has a header with known columns. Name every column of a sheet that has none with "
            "--columns A,B,C, or an unusual column with --map gpus=COLUMN",
        )
    for other in sheets:
        if other is not sheet and other.known >= 2:
            origin.note(
                f"read the sheet {shown(sheet.name)}, and not {shown(other.name)}. "
                "To count that one too, save it as a file of its own"
            )
    names = tuple((name or "").strip() for name in sheet.cells.row(sheet.header_line - 1))
    return Table(origin, names, partial(_read, sheet), sheet.header_line)


def _sheet(book: fastexcel.ExcelReader, name: str, knows: Knows) -> _Sheet:
    cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    top = cells.head(limits.MAX_LINES_ABOVE_HEADER + 1).rows()
    known = [sum(knows(cell) for cell in row if cell) for row in top] or [0]
    return _Sheet(name, cells, max(known), known.index(max(known)) + 1)


def _read(sheet: _Sheet, wanted: Wanted) -> Iterator[Batch]:
    columns = {key: _as_typed(pl.nth(position)) for key, position in wanted.items()}
    yield lambda: sheet.cells.select(**columns).with_row_index(LINE, 1).slice(sheet.header_line)


def _as_typed(cell: pl.Expr) -> pl.Expr:
    moment = pl.when(cell.str.contains(_LENGTH)).then(cell).str.to_datetime("%F %T%.f", strict=False)
    seconds = (moment - pl.datetime(1899, 12, 31)).dt.total_milliseconds() / 1000
    # Excel counts a 29 February 1900, which never was.
    seconds += (moment >= pl.datetime(1900, 3, 1)).cast(pl.Int64) * 86_400
    return pl.format("{}s", seconds).fill_null(cell.replace("", None))


def _check_size(data: bytes, origin: Origin) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(name.lower().endswith("workbook.xml") for name in archive.namelist()):
            raise origin.refusal(
                None, "this is a zip archive, and no xlsx workbook. Unpack it, or save as CSV"
            )
        unpacked = sum(member.file_size for member in archive.infolist())
        check_unpacked(len(data), unpacked, limits.MAX_WHOLE_BYTES, origin)
        cells = 0
        for member in archive.infolist():
            # Reading also proves the declared size: a member that is larger fails its checksum.
            with archive.open(member) as file:
                area, has_errors = _survey(file)
            cells += area
            if has_errors:
                origin.note("cells that hold an error, such as #VALUE!, were read as empty. Mend them")
            if cells > limits.MAX_SHEET_CELLS:
                raise origin.refusal(
                    None,
                    f"its sheets span more than {limits.MAX_SHEET_CELLS:,} cells, which is the limit. "
                    "Delete stray cells far from the table, or save it as CSV",
                )


def _survey(file: IO[bytes]) -> tuple[int, bool]:
    """A sheet takes memory for every cell up to its farthest. Also says whether any holds an error."""
    rows, columns, has_errors, tail = 0, 0, False, b""
    while chunk := file.read(limits.MIB):
        references = _REFERENCE.findall(tail + chunk)
        rows = max([rows, *map(int, {digits for _, digits in references})])
        columns = max([columns, *map(_column_number, {letters for letters, _ in references})])
        has_errors |= b' t="e"' in tail + chunk
        tail = chunk[-64:]
    return rows * columns, has_errors


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters.upper()[::-1]))
