"""A node's last days as one strip: in service, out of it, or unobserved."""

from collections.abc import Sequence
from typing import NamedTuple

from gpupool.ledger.record.facts import NodeFact, Span, clip

_LOOKS = {"up": "used", "down": "down", "unknown": "unknown"}
_THINNEST = 0.3
"""In percent. A reboot of a minute must still show in a week."""


class Stretch(NamedTuple):
    look: str
    start: float
    length: float
    words: str
    start_ms: int
    end_ms: int


def node_strip(spans: Sequence[Span], start_ms: int, end_ms: int) -> list[Stretch]:
    """Those in service first, so that the others are drawn over them."""
    stretches = []
    for first_ms, last_ms, span in clip(spans, start_ms, end_ms):
        if isinstance(fact := span.fact, NodeFact):
            length = max(_THINNEST, round(100 * (last_ms - first_ms) / (end_ms - start_ms), 1))
            start = min(round(100 * (first_ms - start_ms) / (end_ms - start_ms), 1), round(100 - length, 1))
            words = ", ".join(filter(None, (fact.condition, fact.cause, fact.stage)))
            stretches.append(Stretch(_LOOKS[fact.condition], start, length, words, first_ms, last_ms))
    return sorted(stretches, key=lambda one: (one.look != "used", one.start_ms))
