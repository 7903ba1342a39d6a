"""One column of some rows, with what is needed to read it and to complain of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.readers.options import ReadOptions
from gpupool.readers.origin import Note, shown
from gpupool.readers.tables.table import LINE, Table

NOTHING = ("", "unknown", "none", "null", "(null)", "n/a", "na", "#n/a", "nan", "nat", "-", "\\n")


@dataclass
class Habits:
    """What a file's unambiguous values show of how it is written, each with a line that shows it."""

    date_orders: dict[str, int] = field(default_factory=dict)
    decimals: dict[str, int] = field(default_factory=dict)
    doubt: InvalidInput | None = None
    """About a point that was taken as decimal. It stands if the file shows only decimal commas."""
    counts_seconds: bool = False
    are_complete: bool = False
    """Until the whole file has been seen, an ambiguous value is put off."""


@dataclass
class Reading:
    """One attempt at one batch."""

    table: Table
    titles: Mapping[str, str]
    options: ReadOptions
    habits: Habits
    notes: list[Note] = field(default_factory=list)
    is_put_off: bool = False

    def column(self, rows: pl.DataFrame, key: str) -> "Column":
        return Column(self, self.titles[key], rows[key], rows[LINE])

    def note(self, text: str, lines: pl.Series) -> None:
        if len(lines):
            self.notes.append(Note(text, len(lines), lines[0]))

    def count(self, text: str, amount: int) -> None:
        if amount:
            self.notes.append(Note(text, amount))

    def can_decide(self) -> bool:
        self.is_put_off |= not self.habits.are_complete
        return self.habits.are_complete


@dataclass(frozen=True)
class Column:
    reading: Reading
    title: str
    values: pl.Series
    lines: pl.Series

    def only(self, mask: pl.Series) -> "Column":
        return replace(self, values=self.values.filter(mask), lines=self.lines.filter(mask))

    def tidied(self) -> pl.Series:
        """In lower case and plain forms of letters, and null where it says that there is nothing."""
        text = self.values.cast(pl.String).str.normalize("NFKC").str.strip_chars().str.to_lowercase()
        return text.replace(NOTHING, None)

    def first_line(self, mask: pl.Series) -> int | None:
        lines = self.lines.filter(mask)
        return lines[0] if len(lines) else None

    def refuse(self, mask: pl.Series, cause_and_fix: str) -> None:
        """Raises for the first of these rows, if there is one."""
        if mask.any():
            raise self.refusal(mask, cause_and_fix)

    def refusal(self, mask: pl.Series, cause_and_fix: str) -> InvalidInput:
        bad = self.only(mask)
        try:
            first = bad.values[0]
        except (ValueError, OverflowError, pl.exceptions.PanicException):
            first = bad.values.to_physical()[0]  # a time or a length that Python's types cannot hold
        value = "empty" if first is None else shown(first)
        return self.reading.table.origin.refusal(bad.lines[0], f"{self.title} is {value}, {cause_and_fix}")


def patched(values: pl.Series, mask: pl.Series, others: pl.Series) -> pl.Series:
    """`others` has one value for each row of the mask that is true."""
    return values.clone().scatter(mask.arg_true(), others) if len(others) else values
