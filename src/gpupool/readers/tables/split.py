"""Splits lines at a separator, with no regard for quotes. This is where a large file spends its time."""

import polars as pl

from gpupool.readers.tables.table import LINE, Wanted
from gpupool.readers.tables.text import Block

_END = "\x1e"
_STAND_IN = b"\x1f"


def split_block(block: Block, separator: str, width: int, wanted: Wanted) -> tuple[pl.DataFrame, pl.Series]:
    """One row for each line, and which have exactly `width` cells: false is more, and null may be fewer."""
    data, mark = block.data, separator.encode()
    if len(mark) > 1:
        data, mark = data.replace(mark, _STAND_IN), _STAND_IN
    end = _END if separator != _END else _STAND_IN.decode()
    # Polars pads short lines and cuts long ones in silence. A last cell of our own shows which it did.
    cells = pl.read_csv(
        data.replace(b"\n", mark + end.encode() + b"\n"),
        has_header=False,
        separator=mark.decode(),
        quote_char=None,
        schema={str(position): pl.String for position in range(width + 1)},
        columns=sorted({*wanted.values(), width}),
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    lines = pl.int_range(block.line, block.line + cells.height, dtype=pl.UInt32, eager=True).alias(LINE)
    rows = pl.DataFrame([lines, *(cells[str(position)].alias(key) for key, position in wanted.items())])
    return rows, cells[str(width)] == end


def lines_of(block: Block) -> pl.DataFrame:
    """`LINE` and `text`."""
    return pl.read_lines(block.data, name="text", row_index_name=LINE, row_index_offset=block.line)


def is_remark(text: pl.Expr, above_rows: tuple[str, ...]) -> pl.Expr:
    """For lines that are no rows: comments, and titles that come again with a joined export."""
    return text.str.contains(r"^\s*(#|```)") | text.is_in(above_rows)


SKIPPED_REMARKS = "skipped {lines} of comments or titles among the rows"
