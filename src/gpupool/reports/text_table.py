"""A table whose cells are already written, for a page or a terminal to lay out."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class TextTable:
    names: Sequence[str]
    figures: Sequence[str]
    rows: Sequence[Sequence[str]]
    """A line break in a figure parts its currencies."""
    overhead: Sequence[Sequence[str]] = field(default_factory=list)
    total: Sequence[str] = ()
    note: str = ""
