"""Every GPU by node, coloured by project or by load."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from gpupool.console.pictures.colours import ProjectColours
from gpupool.control.telemetry.survey import Seat, Survey

_MOST_LABELLED_GPUS = 64
_MOST_NAMED_NODES = 96
_MOST_OTHERS = 100
_LOAD_STEPS = 4
_OF_STATES = {
    "idle": "held and idle",
    "unmeasured": "held, with no reading",
    "standby": "on standby",
    "free": "free",
    "down": "out of service",
    "unknown": "unknown",
}
_OF_LOADS = {f"load{step}": f"{25 * step - 25} to {25 * step}% busy" for step in range(_LOAD_STEPS, 0, -1)}
_OF_MARKS = {"guaranteed": "guaranteed", "faulty": "on a faulty node", "breach": "with a stranger's process"}


class Cells(NamedTuple):
    """Neighbours that look the same."""

    look: str
    many: int
    label: str
    note: str


class Tile(NamedTuple):
    node: str
    state: str
    summary: str
    cells: list[Cells]


class Key(NamedTuple):
    look: str
    meaning: str
    gpus: int
    project: str = ""


class GpuMap(NamedTuple):
    density: str
    tiles: list[Tile]
    legend: list[Key]
    others: list[tuple[str, int]]
    """The projects that have no colour, with their GPUs."""


def gpu_map(survey: Survey, faults: Mapping[str, str], colours: ProjectColours, by: str, only: str) -> GpuMap:
    """`faults` are by node. With `only`, the other projects' GPUs are faint."""
    seats = survey.seats()
    held = Counter(seat.holder.project for seat in seats if seat.holder)
    numbers = colours.among(held)
    others = [one for one in held.most_common(_MOST_OTHERS) if one[0] not in numbers and by == "project"]
    numbers = {only: numbers.get(only, 1)} if only else numbers
    is_labelled = len(seats) <= _MOST_LABELLED_GPUS
    counts: Counter[str] = Counter()

    def look_of(seat: Seat) -> str:
        if by == "project" and seat.holder:
            look = f"project{numbers.get(seat.holder.project, 0)}"
        else:
            look = _load_of(seat) if seat.state == "busy" else seat.state
        look += " guaranteed" * bool(seat.guarantee) + " breach" * seat.has_stranger
        look += " faulty" * (seat.node.name in faults)
        return look + " faint" if only and survey.owner(seat)[0] != only else look

    tiles = []
    for _, of_node in groupby(seats, lambda seat: seat.node.name):
        own = list(of_node)
        texts = (_label(seat, by) if is_labelled else ("", "") for seat in own)
        alike = groupby(zip(map(look_of, own), texts, strict=True))
        cells = [Cells(look, len(list(run)), *text) for (look, text), run in alike]
        for one in cells:
            counts[one.look] += one.many
        tiles.append(_tile(own, faults.get(own[0].node.name, ""), cells))
    density = "labelled" if is_labelled else "named" if len(tiles) <= _MOST_NAMED_NODES else "dense"
    return GpuMap(density, tiles, list(_legend(counts, held, numbers)), others)


def _load_of(seat: Seat) -> str:
    return f"load{min(_LOAD_STEPS, int(_busy_share(seat) * _LOAD_STEPS) + 1)}"


def _busy_share(seat: Seat) -> float:
    assert seat.reading is not None
    return seat.reading.sm_activity or 0 if seat.reading.utilization is None else seat.reading.utilization


def _label(seat: Seat, by: str) -> tuple[str, str]:
    if seat.holder is None:
        return seat.state, seat.guarantee or ""
    if by == "project":
        return seat.holder.name, seat.holder.project
    return seat.holder.name, f"{_busy_share(seat):.0%}" if seat.state == "busy" else seat.state


def _tile(seats: Sequence[Seat], fault: str, cells: list[Cells]) -> Tile:
    node = seats[0].node
    uses = Counter(
        (f"{seat.holder.name} ({seat.holder.project})" if seat.holder else _OF_STATES[seat.state])
        + (f" in {seat.guarantee}" if seat.guarantee else "")
        for seat in seats
    )
    state = "faulty" if fault else "" if node.state == "ready" else str(node.state)
    trouble = f", {state}" * bool(state) + f" ({fault[:120]})" * bool(fault)
    listed = ", ".join(f"{count} {use}" for use, count in uses.items())
    return Tile(node.name, state, f"{node.name}{trouble}: {listed}", cells)


def _legend(by_look: Counter[str], held: Counter[str], numbers: Mapping[str, int]) -> Iterator[Key]:
    counts: Counter[str] = Counter()
    for look, gpus in by_look.items():
        counts.update(dict.fromkeys(look.split(), gpus))
    for project, number in numbers.items():
        if counts[look := f"project{number}"]:
            yield Key(look, project, held[project], project)
    for look, meaning in {"project0": "other projects", **_OF_LOADS, **_OF_STATES, **_OF_MARKS}.items():
        if counts[look]:
            yield Key("standby guaranteed" if look == "standby" else look, meaning, counts[look])
