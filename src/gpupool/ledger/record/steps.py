"""On Slurm, a guarantee's work runs as steps of a holder job, and the two are dated by different clocks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpupool.domain.units import MINUTE_MS
from gpupool.ledger.record.facts import BlockFact, RunFact, Span, subject_of

_CLOCK_SLACK_MS = 5 * MINUTE_MS
_FOREVER_MS = 2**62
_HOLDERS = subject_of(BlockFact, "sacct/")


def within_holders(spans: Sequence[Span], now_ms: int = _FOREVER_MS) -> Iterator[Span]:
    """No step outlasts its holder, so what sticks out by less than clocks may differ is cut off."""
    holders: defaultdict[tuple[str | None, str], list[Span]] = defaultdict(list)
    for span in spans:
        if isinstance(span.fact, BlockFact) and span.subject.startswith(_HOLDERS):
            for gpu_id in span.fact.gpu_ids:
                holders[span.fact.guarantee, gpu_id].append(span)
    for span in spans:
        if isinstance(run := span.fact, RunFact) and run.is_in_block and run.gpu_ids:
            yield _cut(span, holders.get((run.guarantee, run.gpu_ids[0]), ()), now_ms)
        else:
            yield span


def _cut(step: Span, holders: Sequence[Span], now_ms: int) -> Span:
    first_ms, last_ms = step.start_ms, step.end_ms or now_ms
    parts = [
        (max(first_ms, since_ms), min(last_ms, until_ms))
        for since_ms, until_ms in ((one.start_ms, one.end_ms or now_ms) for one in holders)
        if since_ms - _CLOCK_SLACK_MS <= first_ms and last_ms <= until_ms + _CLOCK_SLACK_MS
    ]
    if not parts:
        return step
    first_ms, last_ms = max(parts, key=lambda part: part[1] - part[0])
    return step._replace(start_ms=first_ms, end_ms=max(first_ms, last_ms))
