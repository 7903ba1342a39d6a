"""A slurmctld that crashes forgets its last seconds, and its accounting then contradicts itself."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from gpupool.control.books.history import subjects_of, unended_jobs
from gpupool.domain.clusters.history import Allocation, History
from gpupool.domain.units import MINUTE_MS
from gpupool.ledger.record.facts import Entry, RunFact, Span
from gpupool.ledger.record.gpu_ids import gpu_id

NEAR_MS = 5 * MINUTE_MS
_FOREVER_MS = 2**62


def cut_short(history: History, near: Sequence[Span], recorded: Sequence[Span]) -> History:
    """A job whose end was forgotten is cut off later. In truth it had ended once another got its GPU.

    `near` are all spans from `NEAR_MS` before the period on, and `recorded` those of the history's subjects.
    """
    read = {(_subject(history, one), one.start_ms) for one in history.allocations}
    turns: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for one in history.allocations:
        for gpu in _gpus(one) if one.end_ms != one.start_ms else ():
            turns[gpu].append((one.start_ms, one.end_ms or _FOREVER_MS))
    # A replica that production took over is on record in two spans.
    ends_ms = {(span.subject, span.start_ms): span.end_ms for span in recorded}
    for span in recorded:
        if (
            span.end_ms is not None
            and (second := (span.subject, span.end_ms)) in ends_ms
            and second not in read
        ):
            ends_ms[span.subject, span.start_ms] = ends_ms[second]
            read.add(second)
    # The accounting may since have written another job over one that is on record.
    for span in near:
        is_accounted = span.subject.startswith("run/sacct/") and (span.subject, span.start_ms) not in read
        if is_accounted and isinstance(span.fact, RunFact):
            for gpu in span.fact.gpu_ids:
                turns[gpu].append((span.start_ms, span.end_ms or _FOREVER_MS))

    def corrected(one: Allocation) -> Allocation:
        if not one.was_cut_off or one.end_ms is None:
            return one
        later = (
            start_ms
            for gpu in _gpus(one)
            for start_ms, end_ms in turns[gpu]
            if start_ms > one.start_ms or (start_ms == one.start_ms and end_ms < one.end_ms)
        )
        # What cut it short at an earlier reading may be out of sight by now.
        earlier_ms = ends_ms.get((_subject(history, one), one.start_ms))
        settled = [earlier_ms] if earlier_ms and earlier_ms < history.start_ms - NEAR_MS else []
        return replace(one, end_ms=min([one.end_ms, *later, *settled]))

    return replace(history, allocations=tuple(map(corrected, history.allocations)))


def withdrawals(history: History, asked_for: Collection[Span]) -> Iterator[Entry]:
    """Of open spans whose start the accounting has since taken back. They would never end."""
    read = {(one.engine_id, one.submitted_ms) for one in history.allocations}
    for span in asked_for if history.is_complete else ():
        if unended_jobs([span]) - read:
            yield Entry(span.start_ms, span.subject, None)


def _subject(history: History, allocation: Allocation) -> str:
    return subjects_of(replace(history, allocations=(allocation,)))[0]


def _gpus(allocation: Allocation) -> Iterator[str]:
    return (gpu_id(node, index) for node, indices in allocation.seats.items() for index in indices)
