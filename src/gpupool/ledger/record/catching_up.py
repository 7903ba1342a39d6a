"""Fills in, from the cluster's outages, how its nodes were while nobody watched them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpupool.domain.clusters.history import History, Outage
from gpupool.ledger.record.facts import Condition, Entry, NodeFact, Span, clip, subject_of


def catch_up(history: History, spans: Sequence[Span], joined_ms: int) -> Iterator[Entry]:
    if not history.is_complete:
        return
    outages: defaultdict[str, list[Outage]] = defaultdict(list)
    for outage in history.outages:
        outages[subject_of(NodeFact, outage.node)].append(outage)
    period = max(history.start_ms, joined_ms), history.end_ms
    for first_ms, last_ms, span in clip(dict.fromkeys(spans), *period):
        # A span that is still open is the live word on the node.
        if isinstance(span.fact, NodeFact) and span.fact.condition == "unknown" and span.end_ms is not None:
            changes: Iterable[tuple[int, Condition]] = _changes(outages[span.subject], first_ms, last_ms)
            if span.fact.cause is not None:
                # Only the pool returns a node that it took out, and Slurm has no event for one that drains.
                changes = [(first_ms, "down")]
            for at_ms, condition in changes:
                yield Entry(at_ms, span.subject, replace(span.fact, condition=condition))
            if last_ms < span.end_ms:
                yield Entry(last_ms, span.subject, span.fact)


def _changes(outages: Sequence[Outage], first_ms: int, last_ms: int) -> Iterator[tuple[int, Condition]]:
    down = [(one.start_ms, last_ms if one.end_ms is None else one.end_ms) for one in outages]
    edges = {first_ms} | {at_ms for stretch in down for at_ms in stretch if first_ms < at_ms < last_ms}
    previous = None
    for at_ms in sorted(edges):
        condition: Condition = "down" if any(since <= at_ms < until for since, until in down) else "up"
        if condition != previous:
            yield at_ms, condition
        previous = condition
