"""Checks promises 1 and 2 against the record."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC
from itertools import chain

from gpupool.domain.instants import to_datetime
from gpupool.domain.units import count_of
from gpupool.domain.views.pool import Check
from gpupool.ledger.hours.buckets import Bucket, Reckoning, reckon
from gpupool.ledger.hours.sheet import Amounts
from gpupool.ledger.hours.unseated import Crowding
from gpupool.ledger.money.charges import Bill, Use
from gpupool.ledger.money.contracts import Contract
from gpupool.ledger.money.terms import Tariff, Terms
from gpupool.ledger.periods import Period
from gpupool.ledger.record.facts import (
    BlockFact,
    Entry,
    EvictionFact,
    NodeFact,
    RunFact,
    Span,
    StrangerFact,
    clip,
    derive_spans,
)
from gpupool.ledger.record.gpu_ids import is_placeholder
from gpupool.ledger.record.steps import within_holders

MAX_BREACHES_SHOWN = 50

_Clipped = tuple[int, int, Span]


def audit(
    entries: Sequence[Entry],
    stored: Sequence[Span],
    tariff: Tariff,
    now_ms: int,
    unsound: Sequence[Period] = (),
) -> list[Check]:
    """`stored` are the spans that reports read. They are derived afresh here, and compared.

    `unsound` are the periods whose kept sums do not follow from those spans.
    """
    derived = derive_spans(entries)
    spans = list(within_holders(derived, now_ms))
    start_ms = min((span.start_ms for span in spans), default=now_ms)
    clipped = clip(spans, start_ms, now_ms)
    crowdings: list[Crowding] = []
    imbalances: list[str] = []
    for part in tariff.cut(start_ms, now_ms):
        contracts = tariff.at(part.start_ms).contracts
        reckoning = reckon(spans, contracts, *part, start_ms)
        crowdings += reckoning.crowdings
        imbalances += _imbalances(clip(spans, *part), reckoning, contracts, *part)
    overlaps = list(_overlaps(clipped))
    differing = sorted({span.subject for span in set(derived) ^ set(stored)})
    differing += (f"the kept sum from {_instant(period.start_ms)}" for period in unsound)
    findings = [
        (
            1,
            *_scope("no other work ran on a guarantee's GPUs", clipped, RunFact),
            chain(_trespasses(overlaps), _trespasses_by_count(crowdings), _strangers(clipped)),
        ),
        (
            1,
            *_scope("no work was evicted from a guarantee", clipped, EvictionFact),
            _evictions_from_blocks(overlaps),
        ),
        (
            2,
            *_scope("no GPU was given out twice at once", clipped, RunFact, BlockFact),
            chain(_doubles(overlaps), _doubles_by_count(crowdings)),
        ),
        (2, "reports follow from the observations", len(entries), (f"{one} differs" for one in differing)),
        (
            2,
            "every GPU-hour is in one bucket, and charges add up",
            len(clipped),
            iter(imbalances),
        ),
    ]
    return [
        Check(promise=promise, claim=claim, examined=examined, breaches=list(found)[:MAX_BREACHES_SHOWN])
        for promise, claim, examined, found in findings
    ]


def _scope(claim: str, clipped: list[_Clipped], *kinds: type) -> tuple[str, int]:
    """The claim, which owns up to the records that could not be examined, and how many could."""
    facts = [span.fact for _, _, span in clipped if isinstance(span.fact, kinds)]
    if blind := sum(any(map(is_placeholder, fact.gpu_ids)) for fact in facts):
        claim += f", leaving aside {count_of(blind, 'record')} without GPU ids"
    return claim, len(facts) - blind


def _overlaps(clipped: list[_Clipped]) -> Iterator[tuple[str, Span, Span]]:
    """Each pair of spans that share a GPU at some moment, the earlier one first."""
    by_gpu: defaultdict[str, list[_Clipped]] = defaultdict(list)
    for piece in sorted(clipped, key=lambda piece: piece[0]):
        if isinstance(piece[2].fact, RunFact | BlockFact | EvictionFact):
            for gpu_id in piece[2].fact.gpu_ids:
                if not is_placeholder(gpu_id):
                    by_gpu[gpu_id].append(piece)
    for gpu_id, history in by_gpu.items():
        ongoing: list[_Clipped] = []
        for piece in history:
            ongoing = [earlier for earlier in ongoing if earlier[1] > piece[0]]
            yield from ((gpu_id, earlier[2], piece[2]) for earlier in ongoing)
            ongoing.append(piece)


def _when(span: Span) -> str:
    return _instant(span.start_ms)


def _instant(at_ms: int) -> str:
    return to_datetime(at_ms, UTC).isoformat(timespec="milliseconds")


def _trespasses(overlaps: list[tuple[str, Span, Span]]) -> Iterator[str]:
    for gpu_id, earlier, later in overlaps:
        for block, run in ((earlier.fact, later.fact), (later.fact, earlier.fact)):
            if isinstance(block, BlockFact) and isinstance(run, RunFact) and run.guarantee != block.guarantee:
                yield f"{run.workload} was on {gpu_id} of guarantee {block.guarantee} at {_when(later)}"


def _trespasses_by_count(crowdings: list[Crowding]) -> Iterator[str]:
    for at_ms, node, workload, guarantee in crowdings:
        if guarantee is not None:
            when = _instant(at_ms)
            yield f"with {workload}, {node} ran more than fits beside guarantee {guarantee} at {when}"


def _strangers(clipped: list[_Clipped]) -> Iterator[str]:
    for _, _, span in clipped:
        if isinstance(seen := span.fact, StrangerFact):
            where = f"{', '.join(seen.gpu_ids)} of guarantee {seen.guarantee}"
            yield f"a stranger's process was on {where} at {_when(span)}: {seen.process}"


def _evictions_from_blocks(overlaps: list[tuple[str, Span, Span]]) -> Iterator[str]:
    """Only with a victim in the block: on a cluster, blocks and evictions go by different clocks."""
    runs: defaultdict[tuple[str, Span], set[Span]] = defaultdict(set)
    for gpu_id, earlier, later in overlaps:
        for run, other in ((earlier, later), (later, earlier)):
            if isinstance(run.fact, RunFact):
                runs[gpu_id, other].add(run)
    for gpu_id, earlier, later in overlaps:
        for block, eviction in ((earlier.fact, later.fact), (later.fact, earlier.fact)):
            if (
                isinstance(block, BlockFact)
                and isinstance(eviction, EvictionFact)
                and runs[gpu_id, earlier] & runs[gpu_id, later]
            ):
                yield f"{eviction.workload} was evicted from {gpu_id} of {block.guarantee} at {_when(later)}"


def _doubles(overlaps: list[tuple[str, Span, Span]]) -> Iterator[str]:
    for gpu_id, earlier, later in overlaps:
        if type(earlier.fact) is type(later.fact) and not isinstance(later.fact, EvictionFact):
            yield f"{earlier.subject} and {later.subject} both held {gpu_id} at {_when(later)}"


def _doubles_by_count(crowdings: list[Crowding]) -> Iterator[str]:
    for at_ms, node, workload, guarantee in crowdings:
        if guarantee is None:
            yield f"with {workload}, {node} gave out more GPUs than it has at {_instant(at_ms)}"


def _imbalances(
    clipped: list[_Clipped], reckoning: Reckoning, contracts: Sequence[Contract], start_ms: int, end_ms: int
) -> Iterator[str]:
    """Holds the buckets against plain sums of GPUs times time."""
    plain: Counter[type] = Counter()
    for first_ms, last_ms, span in clipped:
        plain[type(span.fact)] += len(span.fact.gpu_ids) * (last_ms - first_ms)
    lines = reckoning.lines
    buckets: Counter[Bucket] = Counter()
    committed: Counter[str] = Counter()
    for line, gpu_ms in lines.items():
        buckets[line.bucket] += gpu_ms
        committed[line.commitment] += gpu_ms
    if buckets[Bucket.USED] != plain[RunFact]:
        yield f"runs held {plain[RunFact]} GPU-ms, but {buckets[Bucket.USED]} are in `used`"
    on_nodes = buckets.total() - buckets[Bucket.UNPROVISIONED] - reckoning.off_record_ms
    if on_nodes != plain[NodeFact]:
        yield f"the nodes had {plain[NodeFact]} GPU-ms, but the buckets hold {on_nodes}"
    for contract in contracts:
        if committed[contract.name] != contract.gpu_ms(start_ms, end_ms):
            yield f"the buckets of {contract.name} do not add up to the commitment"
    bill, sheet = Bill(), {line: Amounts(gpu_ms) for line, gpu_ms in lines.items()}
    whole = Period(start_ms, end_ms), Terms(contracts=tuple(contracts)), sheet, lambda line: (line.project,)
    bill.add_month([whole], defaultdict(Use), spreads=False)
    for currency in {contract.currency for contract in contracts}:
        due = sum(contract.cents(start_ms, end_ms) for contract in contracts if contract.currency == currency)
        charged = sum(one.cents for (_, unit), one in bill.charges.items() if unit == currency)
        if charged + bill.overhead_cents[currency] != due:
            yield f"charges and overhead in {currency} do not add up to the contracts"
