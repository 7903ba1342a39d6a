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
    """Where `lines` go: in Slurm's files, in place of those with the same key. None for commands."""
    lines: list[str] = field(default_factory=list)
