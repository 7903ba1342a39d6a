"""Finds the run whose work a loss is."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpupool.domain.units import MINUTE_MS
from gpupool.ledger.record.facts import LossFact, RunFact, Span

_SLACK_MS = MINUTE_MS
"""Between the end of a run as the pool saw it, and as a cluster's accounting has it."""


class LostWork(NamedTuple):
    start_ms: int
    end_ms: int
    loss: LossFact
    run: Span | None


def lost_work(spans: Sequence[Span]) -> Iterator[LostWork]:
    """On a cluster, the pool's own loss and its run have different names."""
    by_name: defaultdict[str, list[Span]] = defaultdict(list)
    by_owner: defaultdict[tuple[str, ...], list[Span]] = defaultdict(list)
    ended = [span for span in spans if span.end_ms is not None]
    losses = [(span, span.fact) for span in ended if isinstance(span.fact, LossFact)]
    subjects, jobs = {f"run/{_name(span)}" for span, _ in losses}, {loss.workload for _, loss in losses}
    suspects = (
        one for one in ended if one.subject in subjects or getattr(one.fact, "workload", None) in jobs
    )
    for span in sorted(suspects, key=lambda one: (_end_of(one), one.subject, one.start_ms)):
        if isinstance(run := span.fact, RunFact):
            by_name[_name(span)].append(span)
            by_owner[run.project, run.workload, run.user].append(span)
    for span, loss in losses:
        runs = by_name.get(_name(span)) or by_owner[loss.project, loss.workload, loss.user]
        yield LostWork(span.start_ms, _end_of(span), loss, _run_of(span, runs))


def _run_of(loss: Span, runs: Sequence[Span]) -> Span | None:
    """A short run that follows may end nearer to the loss's end, but it began after the loss did."""
    at_ms = _end_of(loss)
    after = bisect_left(runs, at_ms, key=_end_of)
    near = [one for one in runs[max(0, after - 2) : after + 1] if abs(_end_of(one) - at_ms) < _SLACK_MS]
    return min(near, key=lambda one: (one.start_ms > loss.start_ms, abs(_end_of(one) - at_ms)), default=None)


def _end_of(span: Span) -> int:
    return span.end_ms or 0


def _name(span: Span) -> str:
    return span.subject.partition("/")[2]
