"""Which part of a long list is wanted. An empty text selects all."""

from dataclasses import dataclass
from typing import NamedTuple


class Window(NamedTuple):
    skip: int
    size: int


@dataclass(frozen=True, kw_only=True)
class WorkSelection:
    kind: str
    state: str = ""
    project: str = ""
    user: str = ""
    search: str = ""
    """A part of the name, or the whole id."""


@dataclass(frozen=True, kw_only=True)
class EventSelection:
    kind: str = ""
    node: str = ""
    workload_id: str = ""
    search: str = ""
    """A part of the subject, the message or the actor."""
    before: int | None = None
    """An event's id."""
