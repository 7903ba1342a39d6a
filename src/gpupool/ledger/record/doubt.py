"""Where a cluster's accounting has not been read, what the GPUs did is unknown, not nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from gpupool.ledger.record.facts import NodeFact, Span


def with_doubt(spans: Iterable[Span], known_from_ms: int, known_until_ms: int) -> Iterator[Span]:
    """Runs and blocks end at `known_until_ms`. Outside both times, a node that was up is unknown."""
    for span in spans:
        if not isinstance(span.fact, NodeFact):
            yield from _part(span, span.start_ms, known_until_ms)
        elif span.fact.condition != "up":
            yield span
        else:
            unknown = span._replace(fact=replace(span.fact, condition="unknown"))
            yield from _part(unknown, span.start_ms, known_from_ms)
            yield from _part(span, known_from_ms, known_until_ms)
            yield from _part(unknown, max(known_from_ms, known_until_ms), None)


def _part(span: Span, start_ms: int, end_ms: int | None) -> list[Span]:
    start_ms = max(start_ms, span.start_ms)
    end_ms = min((one for one in (end_ms, span.end_ms) if one is not None), default=None)
    return [span._replace(start_ms=start_ms, end_ms=end_ms)] if end_ms is None or start_ms < end_ms else []
