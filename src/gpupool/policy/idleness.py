"""What becomes of a job that holds GPUs and leaves them idle."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

IDLE_POLICY = "the idle policy"
"""Who stops such a job. No user has a name with spaces."""


class Spell(NamedTuple):
    """A time throughout which a GPU was measured, and idle."""

    since_ms: int
    until_ms: int


class IdleRule(NamedTuple):
    warn_after_ms: int
    stop_after_ms: int | None
    """None where this job is not to be stopped."""


class IdleWarning(NamedTuple):
    at_ms: int
    rule: IdleRule

    @property
    def stop_ms(self) -> int | None:
        """The whole difference after the warning, however late that came."""
        warn_after_ms, stop_after_ms = self.rule
        return None if stop_after_ms is None else self.at_ms + stop_after_ms - warn_after_ms


class Step(Enum):
    CLEAR = "clear"
    WARN = "warn"
    WAIT = "wait"
    STOP = "stop"


def common_spell(spells: Sequence[Spell | None], started_ms: int, now_ms: int) -> Spell | None:
    """Of a run's GPUs. Each is None unless it is known, from a fresh reading, to be idle now."""
    known = [spell for spell in spells if spell is not None]
    if not known or len(known) < len(spells):
        return None
    since_ms = max(started_ms, *(spell.since_ms for spell in known))
    until_ms = min(now_ms, *(spell.until_ms for spell in known))
    return Spell(since_ms, until_ms) if since_ms < until_ms else None


def next_step(spell: Spell | None, warning: IdleWarning | None, rule: IdleRule) -> Step:
    """Only measured time counts. A warning holds for one unbroken spell, under the rule that it named."""
    if spell is None or spell.until_ms - spell.since_ms < rule.warn_after_ms:
        return Step.CLEAR
    if warning is None or warning.rule != rule or warning.at_ms < spell.since_ms:
        return Step.WARN
    return Step.STOP if warning.stop_ms is not None and spell.until_ms >= warning.stop_ms else Step.WAIT
