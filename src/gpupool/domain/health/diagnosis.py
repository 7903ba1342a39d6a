"""What `gpupool diagnose` says."""

from dataclasses import dataclass
from typing import Literal

from gpupool.domain.health.rule import Action, Urgency

Result = Literal["passed", "warned", "failed", "not-run"]


@dataclass(frozen=True, kw_only=True)
class HealthFinding:
    """All that one source shows of one rule and one part."""

    rule: str
    action: Action
    urgency: Urgency | None
    """None where the action drains nothing."""
    meaning: str
    source: str
    node: str | None
    """Where the source names it."""
    subject: str
    """The part: a PCI address, a port, a disk."""
    evidence: list[str]
    """The first few lines or readings that differ."""
    line: int | None
    count: int
    """Of lines or readings."""
    bursts: int
    """Lines less than three minutes apart are one."""
    is_observed: bool
    """The site only observes this rule, so it has no part in the verdict."""
    is_harmless: bool


@dataclass(frozen=True, kw_only=True)
class CheckView:
    source: str
    name: str
    result: Result
    detail: str


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    action: Action
    """The gravest of the findings."""
    findings: list[HealthFinding]
    checks: list[CheckView]
    is_conclusive: bool
    """False if no check could be made, or a test did not run. An action of `none` then proves nothing."""
    warnings: list[str]
