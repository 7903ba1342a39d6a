"""Gives each moment of a sample to the run that held the GPU then, or else to the GPU's node."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter

from gpupool.domain.units import MINUTE_MS
from gpupool.ledger.measures.effort import Effort, Stretch
from gpupool.ledger.measures.samples import Sample
from gpupool.ledger.record.facts import NodeFact, RunFact, Span, clip
from gpupool.ledger.stretches import stretches

QUARTER_MS = 15 * MINUTE_MS
"""Every time zone's days begin at a multiple of it."""

_Tenure = tuple[int, int, Span]


class Tenures:
    """Whose each GPU was within a period. A run that has only placeholders for its GPUs has none."""

    def __init__(self, spans: Iterable[Span], start_ms: int, end_ms: int) -> None:
        claims: defaultdict[str, list[_Tenure]] = defaultdict(list)
        relevant = (span for span in spans if isinstance(span.fact, NodeFact | RunFact))
        for claim in clip(sorted(relevant, key=_precedence), start_ms, end_ms):
            for gpu_id in set(claim[2].fact.gpu_ids):
                claims[gpu_id].append(claim)
        self._by_gpu = {gpu_id: list(_prevailing(rivals)) for gpu_id, rivals in claims.items()}

    def settle(self, samples: Iterable[Sample]) -> dict[Stretch, Effort]:
        efforts: defaultdict[Stretch, Effort] = defaultdict(Effort)
        for start_ms, end_ms, gpus in samples:
            for gpu in gpus:
                for first_ms, last_ms, stretch in self._parts(gpu.gpu_id, start_ms, end_ms):
                    energy_mj = gpu.energy_mj and _share(gpu.energy_mj, start_ms, end_ms, first_ms, last_ms)
                    efforts[stretch].count(gpu, first_ms, last_ms, energy_mj)
        return efforts

    def _parts(self, gpu_id: str, start_ms: int, end_ms: int) -> Iterator[tuple[int, int, Stretch]]:
        tenures = self._by_gpu.get(gpu_id, ())
        skipped = bisect_right(tenures, start_ms, key=itemgetter(1))
        for since_ms, until_ms, span in islice(tenures, skipped, None):
            if since_ms >= end_ms:
                return
            first_ms, until_ms = max(since_ms, start_ms), min(until_ms, end_ms)
            while first_ms < until_ms:
                quarter_ms = first_ms - first_ms % QUARTER_MS
                last_ms = min(until_ms, quarter_ms + QUARTER_MS)
                yield first_ms, last_ms, Stretch(span.subject, max(span.start_ms, quarter_ms), span.start_ms)
                first_ms = last_ms


def _precedence(span: Span) -> tuple[bool, int, str]:
    """Where runs overlap, as when Slurm suspends one for another, the later has the GPU."""
    return isinstance(span.fact, RunFact), span.start_ms, span.subject


def _prevailing(rivals: Sequence[_Tenure]) -> Iterator[_Tenure]:
    for first_ms, last_ms, current in stretches([rival[:2] for rival in rivals]):
        yield first_ms, last_ms, rivals[current[-1]][2]


def _share(amount: int, start_ms: int, end_ms: int, first_ms: int, last_ms: int) -> int:
    """However the time is cut, the shares add up to the amount."""
    length_ms = end_ms - start_ms
    return amount * (last_ms - start_ms) // length_ms - amount * (first_ms - start_ms) // length_ms
