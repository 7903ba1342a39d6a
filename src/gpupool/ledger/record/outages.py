"""When nodes were out of service, and which of those times are faults. Plans and reliability begin here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from gpupool.domain.health.outage import PLANNED_CAUSES, Stage
from gpupool.ledger.periods import Period, within
from gpupool.ledger.record.facts import NodeFact, Span

TELLING_FAULTS = 10
"""Fewer say little of a rate."""


class Spell(NamedTuple):
    """A part of an outage in which the node is known to have been down."""

    start_ms: int
    end_ms: int
    stage: Stage | None = None
    gpu_ids: tuple[str, ...] = ()


@dataclass(eq=False, slots=True)
class Outage:
    node: str
    start_ms: int
    end_ms: int | None
    gpus: int | None
    cause: str | None
    is_seen_to_begin: bool = True
    """False for a node that was already down when its record began."""
    is_planned: bool = False
    spells: list[Spell] = field(default_factory=list)
    """Those of one node never overlap, even where its faults do."""

    @property
    def is_new_fault(self) -> bool:
        return self.is_seen_to_begin and not self.is_planned


class ListedFault(NamedTuple):
    """A row of a file of faults."""

    node: str
    start_ms: int
    end_ms: int | None
    gpus: int | None
    cause: str | None


def recorded_outages(spans: Iterable[Span], end_ms: int) -> list[Outage]:
    """Of the nodes with GPUs in a pool's record, which ends at `end_ms`."""
    nodes = [
        (span, span.fact)
        for span in spans
        if isinstance(span.fact, NodeFact) and span.fact.gpu_ids and span.start_ms <= end_ms
    ]
    nodes.sort(key=lambda one: (one[0].subject, one[0].start_ms))
    return [
        outage
        for subject, history in groupby(nodes, lambda one: one[0].subject)
        for outage in _outages_of(subject.partition("/")[2], history, end_ms)
    ]


def _outages_of(node: str, history: Iterable[tuple[Span, NodeFact]], end_ms: int) -> list[Outage]:
    """One lasts until the node is seen up, leaves the pool, or is out for another cause."""
    outages: list[Outage] = []
    current: Outage | None = None
    was_up = False
    for span, fact in history:
        # A node that is being replaced may be out of the pool for a while.
        has_been_away = current is not None and current.end_ms != span.start_ms
        if has_been_away and current and not (fact.cause and fact.cause == current.cause):
            current, was_up = None, False
        if fact.condition == "up":
            current, was_up = None, True
        elif fact.condition == "down":
            if current is None or not _goes_on(current, fact.cause):
                # A fault that the pool finds at first sight begins there.
                is_seen = was_up or fact.cause is not None
                current = Outage(node, span.start_ms, None, len(fact.gpu_ids), fact.cause, is_seen)
                current.is_planned = fact.cause in PLANNED_CAUSES
                outages.append(current)
            current.cause = current.cause or fact.cause
            last_ms = end_ms if span.end_ms is None else min(span.end_ms, end_ms)
            if span.start_ms < last_ms:
                current.spells.append(Spell(span.start_ms, last_ms, fact.stage, fact.gpu_ids))
        if current is not None:
            current.end_ms = span.end_ms
    return outages


def _goes_on(outage: Outage, cause: str | None) -> bool:
    """The engine may find a node down before the pool has said why, and keep it down after."""
    if outage.cause is None:
        return cause not in PLANNED_CAUSES
    return cause in (None, outage.cause)


def listed_outages(faults: Iterable[ListedFault], covered: Sequence[Period]) -> Iterator[Outage]:
    """`covered` is the time that the lists account for, in order.

    While a node has two faults at once, its time goes to the one that began first.
    """
    if not covered:
        return
    last_ms = covered[-1].end_ms

    def end_of(fault: ListedFault) -> int:
        return last_ms if fault.end_ms is None else fault.end_ms

    ordered = sorted(faults, key=lambda one: (one.node, one.start_ms, -end_of(one), one.cause or ""))
    for node, group in groupby(ordered, lambda one: one.node):
        own, down_until_ms = list(group), covered[0].start_ms
        gpus = max((one.gpus for one in own if one.gpus), default=None)
        for one in own:
            is_seen = any(first_ms <= one.start_ms <= until_ms for first_ms, until_ms in covered)
            down = within(covered, Period(max(one.start_ms, down_until_ms), end_of(one)))
            down_until_ms = max(down_until_ms, end_of(one))
            spells = [Spell(*part) for part in down]
            yield Outage(node, one.start_ms, one.end_ms, gpus, one.cause, is_seen, spells=spells)
