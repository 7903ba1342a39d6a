"""Checks promises 1 and 2 against the record."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC

from gpupool.domain.instants import to_datetime
from gpupool.domain.views import Check
from gpupool.ledger.buckets import Bucket, tally
from gpupool.ledger.charges import bill
from gpupool.ledger.contracts import Contract
from gpupool.ledger.facts import BlockFact, Entry, EvictionFact, NodeFact, RunFact, Span, clip, derive_spans

MAX_BREACHES_SHOWN = 50

_Clipped = tuple[int, int, Span]


def audit(
    entries: Sequence[Entry], stored: Sequence[Span], contracts: Sequence[Contract], now_ms: int
) -> list[Check]:
    """`stored` are the spans that reports read. They are derived afresh here, and compared."""
    spans = derive_spans(entries)
    start_ms = min((span.start_ms for span in spans), default=now_ms)
    clipped = clip(spans, start_ms, now_ms)
    kinds = Counter(type(span.fact) for _, _, span in clipped)
    overlaps = list(_overlaps(clipped))
    differing = sorted({span.subject for span in set(spans) ^ set(stored)})
    findings = [
        (1, "no other work ran on a guarantee's GPUs", kinds[RunFact], _trespasses(overlaps)),
        (1, "no work was evicted from a guarantee", kinds[EvictionFact], _evictions_from_blocks(overlaps)),
        (2, "no GPU was given out twice at once", kinds[RunFact] + kinds[BlockFact], _doubles(overlaps)),
        (2, "reports follow from the observations", len(entries), (f"{one} differs" for one in differing)),
        (
            2,
            "every GPU-hour is in one bucket, and charges add up",
            len(clipped),
            _imbalances(clipped, contracts, start_ms, now_ms),
        ),
    ]
    return [
        Check(promise=promise, claim=claim, examined=examined, breaches=list(found)[:MAX_BREACHES_SHOWN])
        for promise, claim, examined, found in findings
    ]


def _overlaps(clipped: list[_Clipped]) -> Iterator[tuple[str, Span, Span]]:
    """Each pair of spans that share a GPU at some moment, the earlier one first."""
    by_gpu: defaultdict[str, list[_Clipped]] = defaultdict(list)
    for piece in sorted(clipped, key=lambda piece: piece[0]):
        if not isinstance(piece[2].fact, NodeFact):
            for gpu_id in piece[2].fact.gpu_ids:
                by_gpu[gpu_id].append(piece)
    for gpu_id, history in by_gpu.items():
        ongoing: list[_Clipped] = []
        for piece in history:
            ongoing = [earlier for earlier in ongoing if earlier[1] > piece[0]]
            yield from ((gpu_id, earlier[2], piece[2]) for earlier in ongoing)
            ongoing.append(piece)


def _when(span: Span) -> str:
    return to_datetime(span.start_ms, UTC).isoformat(timespec="milliseconds")


def _trespasses(overlaps: list[tuple[str, Span, Span]]) -> Iterator[str]:
    for gpu_id, earlier, later in overlaps:
        for block, run in ((earlier.fact, later.fact), (later.fact, earlier.fact)):
            if isinstance(block, BlockFact) and isinstance(run, RunFact) and run.guarantee != block.guarantee:
                yield f"{run.workload} was on {gpu_id} of guarantee {block.guarantee} at {_when(later)}"


def _evictions_from_blocks(overlaps: list[tuple[str, Span, Span]]) -> Iterator[str]:
    for gpu_id, earlier, later in overlaps:
        for block, eviction in ((earlier.fact, later.fact), (later.fact, earlier.fact)):
            if isinstance(block, BlockFact) and isinstance(eviction, EvictionFact):
                yield f"{eviction.workload} was evicted from {gpu_id} of {block.guarantee} at {_when(later)}"


def _doubles(overlaps: list[tuple[str, Span, Span]]) -> Iterator[str]:
    for gpu_id, earlier, later in overlaps:
        if type(earlier.fact) is type(later.fact) and not isinstance(later.fact, EvictionFact):
            yield f"{earlier.subject} and {later.subject} both held {gpu_id} at {_when(later)}"


def _imbalances(
    clipped: list[_Clipped], contracts: Sequence[Contract], start_ms: int, end_ms: int
) -> Iterator[str]:
    """Holds the buckets against plain sums of GPUs times time."""
    plain: Counter[type] = Counter()
    for first_ms, last_ms, span in clipped:
        plain[type(span.fact)] += len(span.fact.gpu_ids) * (last_ms - first_ms)
    lines = tally([span for _, _, span in clipped], contracts, start_ms, end_ms, start_ms)
    buckets: Counter[Bucket] = Counter()
    committed: Counter[str] = Counter()
    for line, gpu_ms in lines.items():
        buckets[line.bucket] += gpu_ms
        committed[line.commitment] += gpu_ms
    if buckets[Bucket.USED] != plain[RunFact]:
        yield f"runs held {plain[RunFact]} GPU-ms, but {buckets[Bucket.USED]} are in `used`"
    if (on_nodes := buckets.total() - buckets[Bucket.UNPROVISIONED]) != plain[NodeFact]:
        yield f"the nodes had {plain[NodeFact]} GPU-ms, but the buckets hold {on_nodes}"
    for contract in contracts:
        if committed[contract.name] != contract.gpu_ms(start_ms, end_ms):
            yield f"the buckets of {contract.name} do not add up to the commitment"
    result = bill(lines, contracts, start_ms, end_ms, ("project",))
    for currency, due in result.contract_cents.items():
        charged = sum(one.cents or 0 for (_, unit), one in result.charges.items() if unit == currency)
        if charged + result.overhead_cents[currency] != due:
            yield f"charges and overhead in {currency} do not add up to the contracts"
