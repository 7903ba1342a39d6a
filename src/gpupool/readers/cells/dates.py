"""The day of a date, in any usual spelling. A file has few different ones, so each is read by itself."""

import re
from datetime import date

import polars as pl

from gpupool.readers.cells.column import Column

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, len(name))
}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_EPOCH = date(1970, 1, 1)
_ORDERS = ("dmy", "mdy")


def read_days(column: Column, text: pl.Series) -> pl.Series:
    """Days since 1970, and null where `text`, which is the date part of each cell, is no date."""
    distinct = text.drop_nulls().unique().to_list()
    if not distinct:
        return pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    dmy, mdy = (
        text.replace_strict(distinct, [_day(one, order) for one in distinct], return_dtype=pl.Int64)
        for order in _ORDERS
    )
    reading, days = column.reading, {"dmy": dmy, "mdy": mdy}
    if given := reading.options.date_order:
        contrary = days[given].is_null() & dmy.fill_null(mdy).is_not_null()
        column.refuse(contrary, f"which does not go with --date-order {given}. Mend it, or drop the option")
        return days[given]
    for order, other in (_ORDERS, _ORDERS[::-1]):
        if line := column.first_line(days[order].is_not_null() & days[other].is_null()):
            reading.habits.date_orders.setdefault(order, line)
    ambiguous = (dmy != mdy).fill_null(False)
    if ambiguous.any() and reading.can_decide():
        seen = reading.habits.date_orders
        if len(seen) == 1:
            return days[next(iter(seen))]
        cause = "the day or the month may come first. Say which, with --date-order dmy or --date-order mdy"
        if seen:
            cause = (
                f"line {seen['dmy']} has the day first, and line {seen['mdy']} the month. "
                "Write all dates alike, best as 2026-03-31"
            )
        column.refuse(ambiguous, f"which is ambiguous: {cause}")
    return dmy.fill_null(mdy)


def _day(text: str, order: str) -> int | None:
    parts = re.findall(r"[a-z]+|[0-9]+", re.sub(r"(?<=[0-9])(st|nd|rd|th)\b", "", _WEEKDAY.sub("", text)))
    if len(parts) != 3:
        return None
    if len(parts[0]) == 4 and parts[0].isdigit():
        year, month, day = parts
    elif parts[0].isalpha() or (order == "mdy" and not parts[1].isalpha()):
        month, day, year = parts
    else:
        day, month, year = parts
    # 26-03-02 could have its year at either end.
    if len(year) != 4 and (len(year) != 2 or ("-" in text and month.isdigit())):
        return None
    try:
        full_year = int(year) if len(year) == 4 else 2000 + int(year)
        return (date(full_year, _MONTH_NUMBERS.get(month) or int(month), int(day)) - _EPOCH).days
    except (ValueError, OverflowError):
        return None
