"""A table of named columns, whatever the file's form."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice

import polars as pl

from gpupool.readers.origin import Origin

LINE = "line"
ROWS_A_BATCH = 100_000

Wanted = Mapping[str, int]
"""From the name that a column is to have, to its position."""
Batch = Callable[[], pl.DataFrame]
"""Gives some rows, on any thread: `LINE`, and the wanted columns as text, with null for an empty cell.
Parquet's columns of numbers and times keep their types."""
Knows = Callable[[str], bool]
"""Whether a reader knows a column of this name. That is how a header is told from a title."""


@dataclass(frozen=True)
class Table:
    origin: Origin
    names: tuple[str, ...]
    read: Callable[[Wanted], Iterator[Batch]]
    """Can be called once."""
    header_line: int | None = None
    point_is_decimal: bool = True
    """False where `1.234` could mean a thousand and more."""
    widths: tuple[int, ...] = ()
    """Of fixed-width columns."""


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """`Num GPUs`, `num_gpus` and `numGpus` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def frame_of(rows: Sequence[tuple[int, Sequence[str | None]]], wanted: Wanted) -> pl.DataFrame:
    """Each row comes with its line."""
    columns = [
        pl.Series(key, [cells[position] or None for _, cells in rows], pl.String)
        for key, position in wanted.items()
    ]
    return pl.DataFrame([pl.Series(LINE, [line for line, _ in rows], pl.UInt32), *columns])


def batches_of(rows: Iterable[tuple[int, Sequence[str | None]]], wanted: Wanted) -> Iterator[Batch]:
    remaining = iter(rows)
    while some := list(islice(remaining, ROWS_A_BATCH)):
        yield partial(frame_of, some, wanted)


def in_one_batch(read: Callable[[Wanted], Iterator[Batch]], wanted: Wanted) -> Iterator[Batch]:
    parts = [batch() for batch in read(wanted)]
    yield lambda: pl.concat(parts) if parts else frame_of([], wanted)


def without_headers(rows: pl.DataFrame, table: Table, wanted: Wanted) -> pl.DataFrame:
    """Exports that were joined repeat their header."""
    titles = [
        pl.col(key) == table.names[position]
        for key, position in wanted.items()
        if rows.schema[key] == pl.String
    ]
    if len(titles) < 2:
        return rows
    repeats = rows.select(pl.all_horizontal(titles[:2]).fill_null(False)).to_series()
    if not repeats.any():
        return rows
    table.origin.note("skipped {headers} among the rows", int(repeats.sum()))
    return rows.filter(~repeats)
