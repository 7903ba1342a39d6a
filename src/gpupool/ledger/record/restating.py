"""Corrects a record that can only be added to."""

from collections.abc import Sequence

from gpupool.ledger.record.facts import WITHDRAWAL_MS, Entry, Fact, Span


def restate(subject: str, recorded: Sequence[Span], wanted: Sequence[Span]) -> list[Entry]:
    """The entries to append so that the subject's spans become `wanted`, which do not overlap.

    `recorded` must be all of its spans, unless `wanted` only divides them or changes their facts.
    """
    before, after = _edges(recorded), _edges(wanted)
    if before.keys() <= after.keys():
        changed = (at_ms for at_ms in after if at_ms not in before or before[at_ms] != after[at_ms])
        return [Entry(at_ms, subject, after[at_ms]) for at_ms in changed]
    # An entry can be overruled but not removed, so an edge goes only when all are withdrawn.
    return [Entry(at_ms, subject, fact) for at_ms, fact in {WITHDRAWAL_MS: None, **after}.items()]


def _edges(spans: Sequence[Span]) -> dict[int, Fact | None]:
    edges: dict[int, Fact | None] = {}
    for span in sorted(spans, key=lambda span: span.start_ms):
        if span.end_ms is None or span.start_ms < span.end_ms:
            edges[span.start_ms] = span.fact
            if span.end_ms is not None:
                edges[span.end_ms] = None
    return edges
