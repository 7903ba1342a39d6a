"""One file's requests: each by itself, or a rate or a count for each step of time."""

import re
from typing import NamedTuple

import polars as pl

from gpupool.domain.instants import YEAR_1990_MS
from gpupool.readers.cells.column import Column, Reading
from gpupool.readers.cells.converting import convert_table
from gpupool.readers.cells.counted_times import read_times_in, unit_in
from gpupool.readers.cells.durations import UNITS_MS
from gpupool.readers.cells.names import read_names
from gpupool.readers.cells.numbers import read_numbers
from gpupool.readers.jobs.demand import through_clock_changes
from gpupool.readers.jobs.records import hashed
from gpupool.readers.jobs.table_rows import only_data
from gpupool.readers.jobs.vocabulary import Layout, chosen
from gpupool.readers.options import ReadOptions
from gpupool.readers.origin import Origin, shown
from gpupool.readers.other_tables import AMOUNTS, TOKENS, unread
from gpupool.readers.tables.table import LINE, Table, plain_name

LABELS = ("pool", "team", "project", "gpu_type")
_MOST = 10**15
_MEAN = re.compile("^(mean|avg|average)|perrequest$")
_STEP = pl.col("start_ms").diff()
_TELLING_ROWS = 20


class RequestRecords(NamedTuple):
    rows: pl.DataFrame
    """`LINE`, `start_ms`, `LABELS`, `tokens` a request, and `rate` a second or a count of `requests`."""
    are_steps: bool
    """Whether each row holds until the next. Otherwise its requests came at its time."""


def request_records(table: Table, layout: Layout, options: ReadOptions) -> RequestRecords | None:
    """None for a file without rows."""
    amount = [key for key in AMOUNTS if key in layout.positions][:1]
    wanted = chosen(
        layout, {"time", *LABELS, *amount, *_token_keys(table, layout), *(() if amount else ["id"])}
    )
    for name in unread([plain_name(name) for name in table.names]):
        if "gpu" in name:
            table.origin.note(
                "it was read as requests. If a column has the GPUs in use, name it with --map gpus=COLUMN"
            )
    parts = convert_table(table, wanted, options, _convert)
    if not sum(part.height for part in parts):
        table.origin.note("it has no requests. Check the export's period")
        return None
    rows = pl.concat(parts)
    title = table.names[wanted["time"]]
    if rows["start_ms"][0] < YEAR_1990_MS and not (unit_in(title) or options.time_unit):
        table.origin.note(f"{title} has no unit, and was read as seconds. If that is wrong, give --time-unit")
    are_steps = "rate" in rows or (bool(amount) and _are_regular(rows))
    if are_steps:
        _warn_of_counter(rows, table.origin)
        return RequestRecords(through_clock_changes(rows, LABELS), True)
    table.origin.note_lines(
        "a clock change repeats the local time of {rows}. The earlier one was taken, so that hour may count "
        "double. Export times in UTC or with an offset",
        rows[LINE].filter(rows["later_ms"].is_not_null()),
    )
    return RequestRecords(rows.drop("later_ms"), False)


def _token_keys(table: Table, layout: Layout) -> list[str]:
    sides = [key for key in TOKENS[:2] if key in layout.positions]
    if len(sides) < 2 and "tokens" in layout.positions:
        return ["tokens"]
    if len(sides) == 1:
        (lacking,) = {*TOKENS[:2]} - {*sides}
        table.origin.note(
            f"only the tokens of {shown(table.names[layout.positions[sides[0]]])} were counted. "
            f"Name the others with --map {lacking}=COLUMN"
        )
    return sides


def _convert(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    rows = only_data(rows, reading, "time")
    if rows.width == 2 and rows["time"].dtype == pl.String:
        # With one column, a header that comes again has not been told from a row.
        rows = rows.filter(pl.col("time") != reading.titles["time"])
    column = reading.column(rows, "time")
    times = read_times_in(column, unit_in(column.title) or UNITS_MS.get(reading.options.time_unit or ""))
    column.refuse(times.ms.is_null(), "but every row of requests needs one. Fill it in, or delete the row")
    read = rows.select(LINE).with_columns(
        start_ms=times.ms,
        later_ms=times.later_ms,
        **{key: _label(rows, key) for key in LABELS},
        **({"id": hashed(rows["id"].cast(pl.String))} if "id" in rows else {}),
    )
    amounts = {key: _amounts(reading.column(rows, key)) for key in (*AMOUNTS, *TOKENS) if key in rows}
    if "requests_per_s" in rows:
        read = read.with_columns(rate=amounts["requests_per_s"])
    elif "requests_per_min" in rows:
        read = read.with_columns(rate=amounts["requests_per_min"] / 60)
    else:
        read = read.with_columns(requests=amounts.get("requests", 1.0))
    sides = [
        amounts[key] / amounts["requests"]
        if "requests" in rows and not _MEAN.search(plain_name(reading.titles[key]))
        else amounts[key]
        for key in TOKENS
        if key in rows
    ]
    tokens = sum(sides[1:], sides[0]) if sides else pl.Series(dtype=pl.Float64).clear(rows.height)
    amount = read["rate" if "rate" in read else "requests"]
    reading.note(
        "{rows} with no number of requests counted as unobserved", rows[LINE].filter(amount.is_null())
    )
    if sides:
        reading.note(
            "took the mean of the other requests, if there is one, for {rows} with no number of tokens",
            rows[LINE].filter(tokens.is_null() & (amount > 0)),
        )
    return read.with_columns(tokens=pl.when(amount > 0).then(tokens))


def _label(rows: pl.DataFrame, key: str) -> pl.Series | pl.Expr:
    if key not in rows:
        return pl.lit(None, pl.Categorical)
    return read_names(rows[key], str.lower if key == "gpu_type" else None)


def _amounts(column: Column) -> pl.Series:
    numbers = read_numbers(column)
    column.refuse(~numbers.is_between(0, _MOST), "which is below 0 or too large to be true. Mend the cell")
    return numbers


def _are_regular(rows: pl.DataFrame) -> bool:
    """Counts at uneven times are batches as they came, and not the totals of windows."""
    steps = rows.sort("start_ms").select(_STEP.over(LABELS)).to_series().drop_nulls()
    steps = steps.filter(steps > 0).sort()
    if steps.is_empty() or (rows["requests"] == 1).all():
        return False
    usual_ms = steps[(len(steps) - 1) // 2]
    return 2 * int(((steps - usual_ms).abs() <= usual_ms / 10).sum()) >= len(steps)


def _warn_of_counter(rows: pl.DataFrame, origin: Origin) -> None:
    if "requests" in rows and rows.height >= _TELLING_ROWS:
        rises = rows.sort("start_ms").select(pl.col("requests").diff().over(LABELS)).to_series()
        if (rises >= 0).all() and 2 * (rises > 0).sum() > rows.height:
            origin.note(
                "its requests only ever rise. If they are a running total, give each row's own instead"
            )
