"""Parquet. Its columns of numbers and times keep their types."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import polars as pl

from gpupool.readers import limits
from gpupool.readers.origin import Origin
from gpupool.readers.tables.table import LINE, Batch, Table, Wanted
from gpupool.readers.tables.text import too_many_rows

_ROWS_A_BATCH = 1_000_000


def parquet_table(data: bytes, origin: Origin) -> Table:
    origin.has_lines = False
    with _refusing(origin):
        schema = pl.scan_parquet(io.BytesIO(data)).collect_schema()
        rows = pl.scan_parquet(io.BytesIO(data)).select(pl.len()).collect().item()
    if rows > limits.MAX_ROWS:
        raise origin.refusal(None, too_many_rows())
    return Table(origin, tuple(schema), partial(_read, data, schema, origin))


def _read(data: bytes, schema: pl.Schema, origin: Origin, wanted: Wanted) -> Iterator[Batch]:
    columns = {}
    for key, position in wanted.items():
        name, kind = schema.names()[position], schema.dtypes()[position]
        if kind.is_nested():
            raise origin.refusal(None, f"the column {name!r} holds lists or records. Flatten it")
        typed = kind.is_numeric() or kind in (pl.Datetime, pl.Duration)
        columns[key] = pl.nth(position) if typed else pl.nth(position).cast(pl.String).replace("", None)
    with _refusing(origin):
        rows = pl.scan_parquet(io.BytesIO(data)).select(**columns).with_row_index(LINE, 1).collect()
    return (partial(rows.slice, start, _ROWS_A_BATCH) for start in range(0, rows.height, _ROWS_A_BATCH))


@contextmanager
def _refusing(origin: Origin) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise origin.refusal(None, "this Parquet file is damaged or incomplete. Copy it again") from None
