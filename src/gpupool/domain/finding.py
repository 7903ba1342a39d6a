"""One thing that an inspection of a cluster found."""

from dataclasses import dataclass, field
from typing import Literal

Level = Literal["ok", "advice", "missing"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    level: Level
    subject: str
    message: str
    file: str | None = None
    """Where `lines` go, each in place of the line with the same key. With no file, they are commands."""
    lines: list[str] = field(default_factory=list)
