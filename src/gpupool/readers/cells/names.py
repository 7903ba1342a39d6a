"""Columns that repeat a few values, such as users. Each value is worked on once."""

import unicodedata
from collections.abc import Callable

import polars as pl


def read_names(values: pl.Series, tidy: Callable[[str], str | None] = str) -> pl.Series:
    """Categorical. Spaces around a name do not count, nor does the way its accents are stored."""
    if values.dtype.is_float():
        values = values.cast(pl.String).str.strip_suffix(".0")
    names = values.cast(pl.String).cast(pl.Categorical)
    distinct = names.unique().drop_nulls().to_list()
    tidied = [tidy(unicodedata.normalize("NFC", name).strip(" \t\n\0\xa0")) or None for name in distinct]
    if tidied == distinct:
        return names
    old, new = (pl.Series(some, dtype=pl.Categorical) for some in (distinct, tidied))
    return names.replace_strict(old, new, default=None, return_dtype=pl.Categorical)


def one_name(name: str | None, count: int) -> pl.Series:
    return pl.Series([name], dtype=pl.Categorical).new_from_index(0, count)
