"""Where rows come from, and what there is to say about them."""

from typing import NamedTuple

import polars as pl

from gpupool.domain.errors import InvalidInput


class Note(NamedTuple):
    text: str
    """A plural in braces takes the amount: `{rows}` becomes `1 row` or `3 rows`."""
    amount: int = 1
    line: int | None = None
    """Of the first row that it is about."""


class Origin:
    """One file. Any thread may add to its notes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.has_lines = True
        """Rows of Parquet and of a JSON array have only a position."""
        self.notes: list[Note] = []

    def at(self, line: int | None) -> str:
        if line is None:
            return self.name
        return f"{self.name}:{line}" if self.has_lines else f"{self.name}: record {line}"

    def refusal(self, line: int | None, cause_and_fix: str) -> InvalidInput:
        return InvalidInput(f"{self.at(line)}: {cause_and_fix}")

    def note(self, text: str, amount: int = 1, line: int | None = None) -> None:
        if amount:
            self.notes.append(Note(text, amount, line))

    def note_lines(self, text: str, lines: pl.Series) -> None:
        self.note(text, len(lines), lines[0] if len(lines) else None)

    def warnings(self) -> list[str]:
        """One for each cause."""
        warnings = []
        for text in sorted({note.text for note in self.notes}):
            notes = [note for note in self.notes if note.text == text]
            line = min((note.line for note in notes if note.line is not None), default=None)
            warnings.append(f"{self.at(line)}: {counted(text, sum(note.amount for note in notes))}")
        return warnings


def counted(text: str, amount: int) -> str:
    for things in ("rows", "lines", "jobs", "job steps", "runs", "times", "names", "headers"):
        text = text.replace(f"{{{things}}}", f"{amount:,} {things[:-1] if amount == 1 else things}")
    return text


def shown(value: object) -> str:
    """A value from a file, fit for a message: short, and without control characters."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
