"""Lists are shown a page at a time."""

from collections.abc import Sequence
from typing import Annotated, Generic, NamedTuple, TypeVar

from fastapi import Query

from gpupool.domain.selection import Window

PAGE_SIZE = 50

PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]
Filter = Annotated[str, Query(max_length=200)]

_Row = TypeVar("_Row")


class Page(NamedTuple, Generic[_Row]):
    rows: Sequence[_Row]
    number: int
    has_more: bool
    total: int | None = None
    """None where counting would cost more than the page."""

    @property
    def first(self) -> int:
        return (self.number - 1) * PAGE_SIZE + 1


def window_of(number: int) -> Window:
    """One more than a page, which tells whether another follows."""
    return Window((number - 1) * PAGE_SIZE, PAGE_SIZE + 1)


def page_from(in_window: Sequence[_Row], number: int, total: int | None = None) -> Page[_Row]:
    return Page(in_window[:PAGE_SIZE], number, len(in_window) > PAGE_SIZE, total)


def page_of(rows: Sequence[_Row], number: int) -> Page[_Row]:
    skip, count = window_of(number)
    return page_from(rows[skip : skip + count], number, len(rows))
