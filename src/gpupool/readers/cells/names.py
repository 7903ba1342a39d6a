"""Columns that repeat a few values, such as users. Each value is worked on once."""

from collections.abc import Callable
from typing import cast

import polars as pl


def coded(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct values as text, and each row's position among them."""
    # New categories are numbered from 0 with no gaps, and last as long as a series that uses them.
    names = values.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
    codes = names.to_physical()
    count = 0 if (last := codes.max()) is None else cast(int, last) + 1
    return pl.int_range(count, dtype=pl.UInt32, eager=True).cat.to(names.dtype).cast(pl.String), codes


def read_names(values: pl.Series, tidy: Callable[[str], str | None] | None = None) -> pl.Series:
    """Categorical. Spaces around a name do not count, nor does the way its accents are stored."""
    if values.dtype.is_float():
        values = values.cast(pl.String).str.strip_suffix(".0")
    distinct, codes = coded(values)
    text = pl.first().str.normalize("NFC").str.strip_chars(" \t\n\0\xa0")
    names = distinct.to_frame().select(pl.when(text != "").then(text)).to_series()
    if tidy:
        names = pl.Series([name and tidy(name) for name in names], dtype=pl.String)
    return names.cast(pl.Categorical).gather(codes).alias(values.name)


def one_name(name: str | None, count: int) -> pl.Series:
    return pl.Series([name], dtype=pl.Categorical).new_from_index(0, count)
