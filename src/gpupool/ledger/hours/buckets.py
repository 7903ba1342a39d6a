"""Puts each GPU's every millisecond into exactly one bucket."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from gpupool.domain.names import UNCOMMITTED
from gpupool.ledger.hours.lines import Bucket, Line, line_with
from gpupool.ledger.hours.unseated import Crowding, Guest, Slot, Turn, Vacancy, fill, seat
from gpupool.ledger.money.contracts import Contract
from gpupool.ledger.record.facts import BlockFact, Fact, NodeFact, RunFact, Span, clip
from gpupool.ledger.record.gpu_ids import is_placeholder, node_of
from gpupool.ledger.stretches import stretches

__all__ = ["Bucket", "Line", "Reckoning", "fillings", "reckon", "tally"]

_Piece = tuple[int, int, Span | Contract]


class Reckoning(NamedTuple):
    lines: Counter[Line]
    off_record_ms: int
    """The part of `used` that no node on record had room for."""
    crowdings: list[Crowding]


def tally(
    spans: Sequence[Span], contracts: Sequence[Contract], start_ms: int, end_ms: int, record_begins_ms: int
) -> Counter[Line]:
    """GPU-milliseconds by line."""
    return reckon(spans, contracts, start_ms, end_ms, record_begins_ms).lines


def reckon(
    spans: Sequence[Span], contracts: Sequence[Contract], start_ms: int, end_ms: int, record_begins_ms: int
) -> Reckoning:
    clipped = clip(spans, start_ms, end_ms)
    pieces, guests = _by_gpu_and_node(clipped)
    lines: Counter[Line] = Counter()
    vacancies = []
    for first_ms, last_ms, contract, gpus in fillings(clipped, contracts, start_ms, end_ms, record_begins_ms):
        piece = first_ms, last_ms, contract
        for gpu_id in gpus:
            pieces[gpu_id].append(piece)
        if lacking := contract.gpus - len(gpus):
            bucket = Bucket.UNKNOWN if first_ms < record_begins_ms else Bucket.UNPROVISIONED
            line = Line(bucket, contract.name, contract.gpu_type)
            lines[line] += lacking * (last_ms - first_ms)
            vacancies.append(Vacancy(first_ms, last_ms, lacking, line))
    slots: dict[str, list[Slot]] = {node: [] for node in guests}
    off_record: list[Guest] = []
    # Most GPUs have the very same history as their neighbours, and are then tallied together.
    alike: defaultdict[object, list[str]] = defaultdict(list)
    for gpu_id, history in pieces.items():
        node = node_of(gpu_id)
        alike[gpu_id if node in slots else (node, *map(id, history))].append(gpu_id)
    for gpu_id, *others in alike.values():
        off_record += _tally_gpu(gpu_id, 1 + len(others), pieces[gpu_id], lines, slots.get(node_of(gpu_id)))
    crowdings: list[Crowding] = []
    for node, visitors in guests.items():
        beyond, crowded = seat(node, slots[node], visitors, lines)
        off_record += beyond
        crowdings += crowded
    fill(vacancies, off_record, lines)
    off_record_ms = sum(guest.gpus * (guest.last_ms - guest.first_ms) for guest in off_record)
    return Reckoning(Counter({line: ms for line, ms in lines.items() if ms}), off_record_ms, crowdings)


def fillings(
    clipped: Sequence[tuple[int, int, Span]],
    contracts: Sequence[Contract],
    start_ms: int,
    end_ms: int,
    record_begins_ms: int,
) -> Iterator[tuple[int, int, Contract, list[str]]]:
    """From when until when which GPUs fill each commitment, in the order of time."""
    nodes = [(first, last, span.fact) for first, last, span in clipped if isinstance(span.fact, NodeFact)]
    for first_ms, last_ms, present in _inventories(nodes, contracts, start_ms, end_ms, record_begins_ms):
        active = [contract for contract in contracts if contract.start_ms <= first_ms < contract.end_ms]
        for position, contract in enumerate(active):
            gpu_ids = _matching(contract, present, active[position + 1 :])[: contract.gpus]
            for gpu_id in gpu_ids:
                del present[gpu_id]
            yield first_ms, last_ms, contract, gpu_ids


def _matching(contract: Contract, present: dict[str, str], younger: Sequence[Contract]) -> list[str]:
    """One that names no type takes last the GPUs that younger commitments of their type need."""
    if contract.gpu_type is not None:
        return [gpu_id for gpu_id, gpu_type in present.items() if gpu_type == contract.gpu_type]
    needed: set[str] = set()
    for other in younger:
        suitable = (gpu for gpu in reversed(present) if present[gpu] == other.gpu_type and gpu not in needed)
        needed |= set(islice(suitable, other.gpus))
    return sorted(present, key=needed.__contains__)


def _by_gpu_and_node(
    clipped: list[tuple[int, int, Span]],
) -> tuple[defaultdict[str, list[_Piece]], dict[str, list[Guest]]]:
    pieces: defaultdict[str, list[_Piece]] = defaultdict(list)
    guests: defaultdict[str, list[Guest]] = defaultdict(list)
    for piece in clipped:
        first_ms, last_ms, span = piece
        fact = span.fact
        unseated = []
        for gpu_id in dict.fromkeys(fact.gpu_ids):
            if is_placeholder(gpu_id):
                unseated.append(gpu_id)
            else:
                pieces[gpu_id].append(piece)
        if unseated and isinstance(fact, RunFact | BlockFact):
            # Slurm does not keep how a job's GPUs were divided among its nodes.
            turn = Turn(isinstance(fact, RunFact), len(unseated) > 1, span.start_ms, span.subject)
            for gpu_id in unseated:
                guests[node_of(gpu_id)].append(
                    Guest(turn, first_ms, last_ms, fact.gpu_ids.count(gpu_id), fact)
                )
    return pieces, guests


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


def _tally_gpu(
    gpu_id: str, times: int, history: list[_Piece], lines: Counter[Line], slots: list[Slot] | None
) -> list[Guest]:
    """Adds to `lines`, and to `slots` if given. Returns the runs from when its node was not on record."""
    off_record = []
    for first_ms, last_ms, current in stretches([piece[:2] for piece in history]):
        commitment = UNCOMMITTED
        known: dict[type[Fact], Span] = {}
        for position in current:
            if isinstance(one := history[position][2], Span):
                known[RunFact if isinstance(one.fact, RunFact) else type(one.fact)] = one
            else:
                commitment = one.name
        node, block, run = (span and span.fact for span in map(known.get, (NodeFact, BlockFact, RunFact)))
        if isinstance(node, NodeFact):
            bucket = Bucket.FREE if node.condition == "up" else Bucket(node.condition)
            line = Line(bucket, commitment, node.gpu_type)
            guarantee = None
            if isinstance(holder := run or block, RunFact | BlockFact):
                line = line_with(line, holder)
                guarantee = None if run and block else holder.guarantee
            lines[line] += times * (last_ms - first_ms)
            if slots is not None:
                slots.append(Slot(gpu_id, first_ms, last_ms, line, guarantee, bucket is not Bucket.UNKNOWN))
        elif isinstance(run, RunFact) and node_of(gpu_id):
            # A cluster's node can be at work before it is first seen.
            turn = Turn(True, False, known[RunFact].start_ms, known[RunFact].subject)
            off_record.append(Guest(turn, first_ms, last_ms, 1, run))
        elif isinstance(run, RunFact):
            lines[line_with(Line(Bucket.FREE, commitment, run.gpu_type), run)] += times * (last_ms - first_ms)
    return off_record * times
