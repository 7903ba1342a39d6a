"""A fleet's history from a pool's own record."""

from collections.abc import Iterator, Sequence

from gpupool.ledger.books import Cover
from gpupool.ledger.hours.posting import Frame
from gpupool.ledger.periods import Period, joined
from gpupool.ledger.record.doubt import with_doubt
from gpupool.ledger.record.facts import LossFact, NodeFact, RunFact, Span, clip
from gpupool.ledger.record.outages import recorded_outages
from gpupool.ledger.record.replicas import with_replicas_marked
from gpupool.ledger.reliability.fleet import FleetHistory
from gpupool.ledger.reliability.goodput import goodputs
from gpupool.ledger.reliability.prices import GpuPrices
from gpupool.ledger.reliability.question import Bounds
from gpupool.ledger.reliability.waste import WasteFinder

_NOTEWORTHY_SHARE = 0.001


def pool_history(spans: Sequence[Span], cover: Cover, frame: Frame, bounds: Bounds) -> FleetHistory:
    """`spans` has all those of nodes, since an outage may outlast the period, and the others within it."""
    period = bounds.inside(cover.recorded)
    nodes = [span for span in spans if isinstance(span.fact, NodeFact) and span.fact.gpu_ids]
    work = [span for span in spans if isinstance(span.fact, (RunFact, LossFact))]
    if frame.accounted:
        work = list(with_doubt(work, *frame.accounted))
    outages = recorded_outages(nodes, cover.limit_ms)
    finder = WasteFinder(nodes, outages, GpuPrices(nodes, cover.tariff, period), period)
    redone = list(finder.work_done_again(work))
    planned = [lost for lost, waste in redone if waste.outage and waste.outage.is_planned]
    jobs, unlisted_hours = goodputs(
        cover.pools[0], with_replicas_marked(work, frame.endpoints), planned, period
    )
    watched, unwatched_ms = [], 0
    for first_ms, last_ms, span in clip(nodes, *period):
        if isinstance(span.fact, NodeFact) and span.fact.condition == "unknown":
            unwatched_ms += last_ms - first_ms
        else:
            watched.append((first_ms, last_ms, len(span.fact.gpu_ids)))
    node_ms = sum(last_ms - first_ms for first_ms, last_ms, _ in watched)
    unwatched_share = unwatched_ms / (unwatched_ms + node_ms or 1)
    return FleetHistory(
        pool=cover.pools[0],
        bounds=bounds,
        period=period,
        watched=joined(Period(first_ms, last_ms) for first_ms, last_ms, _ in watched),
        node_ms=node_ms,
        gpu_ms=sum(gpus * (last_ms - first_ms) for first_ms, last_ms, gpus in watched),
        outages=outages,
        waste=[*finder.downtime(work), *(waste for _, waste in redone)],
        jobs=jobs,
        unlisted_job_hours=unlisted_hours,
        is_virtual=cover.is_virtual,
        warnings=list(_warnings(cover, frame, bounds.around(cover.recorded), unwatched_share)),
    )


def _warnings(cover: Cover, frame: Frame, asked: Period, unwatched_share: float) -> Iterator[str]:
    if cover.is_virtual:
        yield "these are virtual GPUs"
    if asked.start_ms < cover.recorded.start_ms:
        yield "the period begins before the pool's record does, and is reported from there"
    if asked.end_ms > cover.limit_ms:
        yield cover.limit_warning
    if unwatched_share >= _NOTEWORTHY_SHARE:
        yield f"{unwatched_share:.1%} of the nodes' time was not watched, and counts as neither up nor down"
    if frame.accounted and frame.accounted.end_ms < min(asked.end_ms, cover.limit_ms):
        yield "goodput and work done again go only as far as Slurm's accounting has been read"
