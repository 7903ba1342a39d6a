"""What a check saw, before any rule says what to do about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MOST_EVIDENCE = 5
MOST_EVIDENCE_LENGTH = 400


class Symptom(NamedTuple):
    rule: str
    subject: str
    evidence: Sequence[str]
    node: str | None = None
    line: int | None = None
    times: int = 1
    bursts: int = 1


@dataclass(frozen=True)
class Check:
    name: str
    detail: str
    """What was looked at, or why it could not be."""
    symptoms: Sequence[Symptom] = ()
    has_run: bool = True
    is_essential: bool = False
    """If it has not run, then nothing shows that the node is healthy."""


def not_run(name: str, why: str, is_essential: bool = False) -> Check:
    return Check(name, why, has_run=False, is_essential=is_essential)


@dataclass(frozen=True)
class Examination:
    """Of one file, or of this node."""

    source: str
    checks: Sequence[Check]
    warnings: Sequence[str] = field(default_factory=list)
