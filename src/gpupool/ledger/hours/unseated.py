"""Accounts for GPUs of which only the node is known, and for those that no node on record has.

Where they are counted depends only on what held at that moment, so any split of a period gives the same sums.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gpupool.domain.names import UNCOMMITTED
from gpupool.ledger.hours.lines import Bucket, Line, line_with
from gpupool.ledger.record.facts import BlockFact, RunFact
from gpupool.ledger.stretches import stretches


class Slot(NamedTuple):
    """A stretch of one GPU, as counted from what is known of it by id."""

    gpu_id: str
    first_ms: int
    last_ms: int
    line: Line
    guarantee: str | None
    """That of its block if it is idle, or of its run if no block is known to have it."""
    is_observed: bool
    """A node that nobody observed may have had more GPUs then."""


class Turn(NamedTuple):
    """Blocks are seated first, then runs whose count on the node is certain, each by age."""

    is_run: bool
    is_estimate: bool
    start_ms: int
    subject: str


class Guest(NamedTuple):
    """Some GPUs of a run or a block, somewhere on one node."""

    turn: Turn
    first_ms: int
    last_ms: int
    gpus: int
    fact: RunFact | BlockFact
    node_type: str | None = None

    @property
    def gpu_type(self) -> str:
        return self.node_type or (self.fact.gpu_type if isinstance(self.fact, RunFact) else "")


class Vacancy(NamedTuple):
    """Committed GPUs with no node on record behind them."""

    first_ms: int
    last_ms: int
    gpus: int
    line: Line


class Crowding(NamedTuple):
    """A run that certainly had more GPUs on a node than were left."""

    at_ms: int
    node: str
    workload: str
    guarantee: str | None
    """One whose idle GPUs it must then have had."""


_Room = dict[str | None, list[Line]]
"""The lines of a node's GPUs that no run holds, by guarantee."""


def seat(
    node: str, slots: list[Slot], guests: list[Guest], lines: Counter[Line]
) -> tuple[list[Guest], list[Crowding]]:
    """Moves the node's idle time to its guests. Returns the parts of runs for which it had none."""
    slots.sort(key=lambda slot: slot.gpu_id)
    guests.sort(key=lambda guest: guest.turn)
    periods = [(one.first_ms, one.last_ms) for group in (slots, guests) for one in group]
    moved: defaultdict[tuple[int, Line], int] = defaultdict(int)
    beyond: list[Guest] = []
    crowdings: dict[int, Crowding] = {}
    offset = len(slots)
    for first_ms, last_ms, current in stretches(periods):
        if current[-1] < offset:
            continue
        there = [slots[position] for position in current if position < offset]
        room, at_work = _room(there)
        for position in current[len(there) :]:
            guest = guests[position - offset]
            taken = _take(room, at_work, guest)
            for line in taken:
                moved[position - offset, line] += last_ms - first_ms
            if (lacking := guest.gpus - len(taken)) and isinstance(guest.fact, RunFact):
                gpu_type = there[0].line.gpu_type if there else None
                beyond.append(Guest(guest.turn, first_ms, last_ms, lacking, guest.fact, gpu_type))
                if there and there[0].is_observed and not guest.turn.is_estimate:
                    idle = next((guarantee for guarantee, left in room.items() if left), None)
                    crowdings.setdefault(position, Crowding(first_ms, node, guest.fact.workload, idle))
    for (position, line), gpu_ms in moved.items():
        lines[line] -= gpu_ms
        lines[line_with(line, guests[position].fact)] += gpu_ms
    return beyond, list(crowdings.values())


def fill(vacancies: Sequence[Vacancy], guests: list[Guest], lines: Counter[Line]) -> None:
    """Counts runs on GPUs that are not on record: in the commitments that lack GPUs, or else beyond them."""
    guests.sort(key=lambda guest: (guest.turn, guest.gpu_type))
    periods = [(one.first_ms, one.last_ms) for group in (vacancies, guests) for one in group]
    moved: defaultdict[tuple[int, int], int] = defaultdict(int)
    offset, types = len(vacancies), [guest.gpu_type for guest in guests]
    for first_ms, last_ms, current in stretches(periods) if vacancies and guests else ():
        count = bisect_left(current, offset)
        left = {position - offset: guests[position - offset].gpus for position in current[count:]}
        for vacancy in current[:count]:
            _, _, lacking, line = vacancies[vacancy]
            for position, gpus in left.items():
                if gpus and line.gpu_type in (None, types[position]):
                    taken = min(gpus, lacking)
                    moved[position, vacancy] += taken * (last_ms - first_ms)
                    left[position] -= taken
                    if not (lacking := lacking - taken):
                        break
    for guest in guests:
        lines[_used(guest, UNCOMMITTED)] += guest.gpus * (guest.last_ms - guest.first_ms)
    for (position, vacancy), gpu_ms in moved.items():
        line = vacancies[vacancy].line
        lines[line] -= gpu_ms
        lines[_used(guests[position], UNCOMMITTED)] -= gpu_ms
        lines[_used(guests[position], line.commitment)] += gpu_ms


def _room(slots: Sequence[Slot]) -> tuple[_Room, dict[str, int]]:
    """Also how many GPUs each guarantee's work is known to hold outside its known blocks."""
    room: _Room = {None: []}
    at_work: dict[str, int] = {}
    for slot in slots:
        if slot.line.bucket is not Bucket.USED:
            room.setdefault(slot.guarantee, []).append(slot.line)
        elif slot.guarantee is not None:
            at_work[slot.guarantee] = at_work.get(slot.guarantee, 0) + 1
    return room, at_work


def _take(room: _Room, at_work: dict[str, int], guest: Guest) -> list[Line]:
    """Only work in a guarantee comes out of that guarantee's blocks."""
    fact, gpus = guest.fact, guest.gpus
    if isinstance(fact, RunFact):
        own = _first(room.get(fact.guarantee, []), gpus)
        return own + _first(room[None], gpus - len(own))
    busy = min(gpus, at_work.get(fact.guarantee, 0))
    at_work[fact.guarantee] = at_work.get(fact.guarantee, 0) - busy
    taken = _first(room[None], gpus - busy)
    room.setdefault(fact.guarantee, []).extend(line_with(line, fact) for line in taken)
    return taken


def _first(lines: list[Line], count: int) -> list[Line]:
    taken, lines[:count] = lines[:count], []
    return taken


def _used(guest: Guest, commitment: str) -> Line:
    return line_with(Line(Bucket.FREE, commitment, guest.gpu_type), guest.fact)
