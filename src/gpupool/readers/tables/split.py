"""Splits lines at a separator, with no regard for quotes. This is where a large file spends its time."""

import polars as pl

from gpupool.readers.tables.table import LINE, Wanted
from gpupool.readers.tables.text import Block

_END = "\x1e"
_STAND_IN = b"\x1f"


def split_block(block: Block, separator: str, width: int, wanted: Wanted) -> tuple[pl.DataFrame, pl.Series]:
    """One row for each line, and which of them have exactly `width` cells."""
    data, mark = block.data, separator.encode()
    if len(mark) > 1:
        data, mark = data.replace(mark, _STAND_IN), _STAND_IN
    end = _END if separator != _END else _STAND_IN.decode()
    # Polars pads short lines and cuts long ones in silence. A last cell of our own shows which it did.
    marked = Block(data.replace(b"\n", mark + end.encode() + b"\n"), block.line)
    rows, last = split_loosely(marked, mark.decode(), width + 1, wanted)
    return rows, last.eq_missing(end)


def split_loosely(block: Block, separator: str, width: int, wanted: Wanted) -> tuple[pl.DataFrame, pl.Series]:
    """One row for each line, and the last of its first `width` cells. `separator` is one byte."""
    cells = pl.scan_csv(
        block.data,
        has_header=False,
        separator=separator,
        quote_char=None,
        schema={str(position): pl.String for position in range(width)},
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    columns = (pl.col(str(position)).alias(key) for key, position in wanted.items())
    rows = cells.select(*columns, str(width - 1)).collect(engine="streaming")
    lines = pl.int_range(block.line, block.line + rows.height, dtype=pl.UInt32, eager=True).alias(LINE)
    return pl.DataFrame([lines, *(rows[key] for key in wanted)]), rows[str(width - 1)]


def lines_of(block: Block) -> pl.DataFrame:
    """`LINE` and `text`."""
    return pl.read_lines(block.data, name="text", row_index_name=LINE, row_index_offset=block.line)


def is_remark(text: pl.Expr, above_rows: tuple[str, ...]) -> pl.Expr:
    """For lines that are no rows: comments, and titles that come again with a joined export."""
    return text.str.contains(r"^\s*(#|```)") | text.is_in(above_rows)


SKIPPED_REMARKS = "skipped {lines} of comments or titles among the rows"
