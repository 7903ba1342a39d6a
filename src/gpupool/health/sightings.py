"""What a monitor has seen, in the form and the bounds of a report."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from gpupool.domain.health.report import MOST_SIGHTINGS, Sighting
from gpupool.domain.health.rule import Action
from gpupool.domain.health.rules import default_rule
from gpupool.domain.printable import printable
from gpupool.health.examination import MOST_EVIDENCE, MOST_EVIDENCE_LENGTH, Symptom

_LONGEST_WORD_BYTES = 255


class Seen(NamedTuple):
    symptom: Symptom
    since_s: float
    sequence: int = 0


class Findings(NamedTuple):
    """Of the checks that are not the kernel log."""

    conditions: tuple[Seen, ...] = ()
    blind: tuple[str, ...] = ()
    hardware: tuple[str, ...] = ()


@lru_cache(maxsize=1024)
def gravity_of(name: str) -> int:
    """By the default rules, since a node does not know its site's. It orders, and decides nothing."""
    rule = default_rule(name)
    return 0 if rule is None or rule.is_harmless else 1 + 2 * rule.action.rank + (rule.urgency == "now")


def is_grave(name: str) -> bool:
    return gravity_of(name) > 2 * Action.TEST.rank


def sightings_of(seen: Iterable[Seen], now_s: float) -> tuple[Sighting, ...]:
    gravest = sorted(seen, key=lambda one: -gravity_of(one.symptom.rule))[:MOST_SIGHTINGS]
    return tuple(
        Sighting(
            fitted(symptom.rule, _LONGEST_WORD_BYTES),
            fitted(symptom.subject, _LONGEST_WORD_BYTES),
            tuple(map(fitted, symptom.evidence[:MOST_EVIDENCE])),
            max(round(1000 * (now_s - since_s)), 0),
            sequence,
        )
        for symptom, since_s, sequence in sorted(gravest, key=lambda one: one.sequence)
    )


def fitted(text: str, most_bytes: int = MOST_EVIDENCE_LENGTH) -> str:
    """Printable, and cut by bytes, so that the fullest report is still small enough to be taken."""
    return printable(text[:most_bytes], " ").encode()[:most_bytes].decode(errors="ignore")
