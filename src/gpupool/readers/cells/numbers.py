"""Numbers, with a decimal point or comma and any marks between thousands."""

import polars as pl

from gpupool.readers.cells.column import Column

_SPACED_THOUSANDS = r"^[+-]?[0-9]{1,3}([ '\u2019][0-9]{3})+([.,][0-9]*)?$"
_AMBIGUOUS = (
    "which is ambiguous: the mark may be a decimal one or stand between thousands. "
    "Say which is the decimal mark, with --decimal . or --decimal ,"
)


def read_numbers(column: Column) -> pl.Series:
    """Float64, and null where the cell is empty."""
    numbers, unread = numbers_among(column)
    column.refuse(unread, "which is not a number. Mend the cell, or leave it empty")
    return numbers


def numbers_among(column: Column) -> tuple[pl.Series, pl.Series]:
    """The numbers, and which cells hold something else."""
    if column.values.dtype.is_numeric():
        numbers = column.values.cast(pl.Float64).fill_nan(None)
        return numbers, numbers.is_infinite().fill_null(False)
    wholes = column.values.cast(pl.String).cast(pl.Int64, strict=False)
    if wholes.null_count() == column.values.null_count():
        return wholes.cast(pl.Float64), pl.repeat(False, len(wholes), eager=True)
    text = column.tidied().str.replace("\u2212", "-", literal=True)
    spaced = text.str.contains(_SPACED_THOUSANDS).fill_null(False)
    if spaced.any():
        text = text.str.replace_all(r"[ '\u2019]", "").zip_with(spaced, text)
    readings = {".": _read_with(text, ".", ","), ",": _read_with(text, ",", ".")}
    numbers = _chosen(column, text, readings)
    either = readings["."].fill_null(readings[","])
    return numbers, text.is_not_null() & ~either.is_finite().fill_null(False)


def _read_with(text: pl.Series, decimal: str, thousands: str) -> pl.Series:
    shape = rf"^[+-]?([0-9]*|[1-9][0-9]{{0,2}}([{thousands}][0-9]{{3}})+)([{decimal}][0-9]*)?(e[+-]?[0-9]+)?$"
    bare = text.str.replace_all(thousands, "", literal=True).str.replace(decimal, ".", literal=True)
    return pl.select(pl.when(text.str.contains(shape)).then(bare.cast(pl.Float64, strict=False))).to_series()


def _chosen(column: Column, text: pl.Series, readings: dict[str, pl.Series]) -> pl.Series:
    reading, point, comma = column.reading, readings["."], readings[","]
    if given := reading.options.decimal:
        contrary = readings[given].is_null() & point.fill_null(comma).is_not_null()
        if not reading.table.point_is_decimal or given == ".":
            column.refuse(
                contrary, f"which does not go with --decimal '{given}'. Mend it, or drop the option"
            )
        return readings[given].fill_null(point)
    for mark, other in ((".", ","), (",", ".")):
        if line := column.first_line(readings[mark].is_not_null() & readings[other].is_null()):
            reading.habits.decimals.setdefault(mark, line)
    ambiguous = (point != comma).fill_null(False)
    if reading.table.point_is_decimal:
        has_comma = text.str.contains(",", literal=True).fill_null(False)
        if not reading.habits.doubt and (ambiguous & ~has_comma).any():
            reading.habits.doubt = column.refusal(ambiguous & ~has_comma, _AMBIGUOUS)
        ambiguous &= has_comma
    if ambiguous.any() and reading.can_decide():
        if len(reading.habits.decimals) != 1:
            column.refuse(ambiguous, _AMBIGUOUS)
        return readings[next(iter(reading.habits.decimals))].zip_with(ambiguous, point.fill_null(comma))
    return point.fill_null(comma)
