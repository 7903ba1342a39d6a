"""Puts each GPU's every millisecond into exactly one bucket."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from gpupool.domain.names import UNCOMMITTED
from gpupool.ledger.contracts import Contract
from gpupool.ledger.facts import BlockFact, Fact, NodeFact, RunFact, Span, clip


class Bucket(StrEnum):
    USED = "used"
    DOWN = "down"
    STANDBY = "standby"
    FREE = "free"
    UNPROVISIONED = "unprovisioned"
    UNKNOWN = "unknown"


class Line(NamedTuple):
    """The finest grain of the account. A line without a project is overhead."""

    bucket: Bucket
    commitment: str
    gpu_type: str | None
    project: str | None = None
    team: str | None = None
    user: str | None = None
    workload: str | None = None


_Piece = tuple[int, int, Fact | Contract]


def tally(
    spans: Sequence[Span], contracts: Sequence[Contract], start_ms: int, end_ms: int, record_begins_ms: int
) -> Counter[Line]:
    """GPU-milliseconds by line."""
    lines: Counter[Line] = Counter()
    pieces: defaultdict[str, list[_Piece]] = defaultdict(list)
    clipped = clip(spans, start_ms, end_ms)
    for first_ms, last_ms, span in clipped:
        for gpu_id in span.fact.gpu_ids:
            pieces[gpu_id].append((first_ms, last_ms, span.fact))
    nodes = [(first, last, span.fact) for first, last, span in clipped if isinstance(span.fact, NodeFact)]
    for first_ms, last_ms, present in _inventories(nodes, contracts, start_ms, end_ms, record_begins_ms):
        for contract in contracts:
            if contract.start_ms <= first_ms < contract.end_ms:
                matching = [gpu for gpu, gpu_type in present.items() if contract.gpu_type in (None, gpu_type)]
                for gpu_id in matching[: contract.gpus]:
                    pieces[gpu_id].append((first_ms, last_ms, contract))
                    del present[gpu_id]
                if (lacking := contract.gpus - len(matching)) > 0:
                    bucket = Bucket.UNKNOWN if first_ms < record_begins_ms else Bucket.UNPROVISIONED
                    lines[Line(bucket, contract.name, contract.gpu_type)] += lacking * (last_ms - first_ms)
    for history in pieces.values():
        _tally_gpu(history, lines)
    return lines


def _inventories(
    nodes: list[tuple[int, int, NodeFact]],
    contracts: Sequence[Contract],
    start_ms: int,
    end_ms: int,
    record_begins_ms: int,
) -> Iterator[tuple[int, int, dict[str, str]]]:
    """Each stretch in which GPUs and contracts stay the same, with the GPUs' types by id."""
    if not contracts:
        return
    changes: Counter[tuple[int, str, tuple[str, ...]]] = Counter()
    for first_ms, last_ms, node in nodes:
        changes[first_ms, node.gpu_type, node.gpu_ids] += 1
        changes[last_ms, node.gpu_type, node.gpu_ids] -= 1
    edges = {start_ms, end_ms, record_begins_ms}
    edges |= {at_ms for (at_ms, _, _), change in changes.items() if change}
    edges |= {at_ms for contract in contracts for at_ms in (contract.start_ms, contract.end_ms)}
    for first_ms, last_ms in pairwise(sorted(at_ms for at_ms in edges if start_ms <= at_ms <= end_ms)):
        there = [node for since_ms, until_ms, node in nodes if since_ms <= first_ms < until_ms]
        yield first_ms, last_ms, dict(sorted((gpu, node.gpu_type) for node in there for gpu in node.gpu_ids))


def _tally_gpu(history: list[_Piece], lines: Counter[Line]) -> None:
    edges = [(first_ms, False, position) for position, (first_ms, _, _) in enumerate(history)]
    edges += [(last_ms, True, position) for position, (_, last_ms, _) in enumerate(history)]
    edges.sort()
    current: dict[int, Fact | Contract] = {}
    previous_ms = 0
    for at_ms, closes, position in edges:
        if at_ms > previous_ms and (line := _line_for({type(one): one for one in current.values()})):
            lines[line] += at_ms - previous_ms
        previous_ms = at_ms
        if closes:
            del current[position]
        else:
            current[position] = history[position][2]


def _line_for(known: dict[type, Fact | Contract]) -> Line | None:
    """The first bucket that applies."""
    contract, run, node, block = (known.get(kind) for kind in (Contract, RunFact, NodeFact, BlockFact))
    commitment = contract.name if isinstance(contract, Contract) else UNCOMMITTED
    if isinstance(run, RunFact):
        return Line(Bucket.USED, commitment, run.gpu_type, run.project, run.team, run.user, run.workload)
    if not isinstance(node, NodeFact):
        return None
    if node.condition != "up":
        return Line(Bucket(node.condition), commitment, node.gpu_type)
    if isinstance(block, BlockFact):
        return Line(Bucket.STANDBY, commitment, node.gpu_type, block.project, block.team)
    return Line(Bucket.FREE, commitment, node.gpu_type)
