"""Judges a run of nccl-tests' all-reduce by its largest size. The average depends on the sizes that ran."""

from collections.abc import Sequence
from typing import NamedTuple

from gpupool.domain.units import count_of
from gpupool.health.examination import Check, Symptom, not_run
from gpupool.health.profiles import Profiles, board_of

SPEED, VALUES = "all-reduce speed", "all-reduce values"

_GIB = 2**30
_BOARD_GPUS = 8


class Row(NamedTuple):
    size_bytes: int
    bus_gbytes: float
    is_wrong: bool | None
    """None where the values were not checked."""


class Run(NamedTuple):
    nodes: Sequence[str]
    """One for each rank."""
    model: str | None
    rows: Sequence[Row]
    bounds: str | None = None
    """The line that counts the values out of bounds, which ends a whole run."""
    are_bounds_kept: bool = False
    failure: str | None = None
    is_all_reduce: bool = True


def check_all_reduce(run: Run, profiles: Profiles) -> list[Check]:
    if not run.rows:
        return [not_run("all-reduce", run.failure or "the output has no table", is_essential=True)]
    subject = ", ".join(dict.fromkeys(run.nodes)) or "all-reduce"
    return [_speed(run, subject, profiles), _values(run, subject)]


def _values(run: Run, subject: str) -> Check:
    evidence = [f"wrong values at {row.size_bytes:,} bytes" for row in run.rows if row.is_wrong]
    if run.bounds and not run.are_bounds_kept:
        evidence.insert(0, run.bounds)
    if evidence:
        return Check(
            VALUES, count_of(len(run.rows), "size"), [Symptom("all-reduce-wrong", subject, evidence)]
        )
    if not run.bounds:
        return not_run(VALUES, run.failure or "the output breaks off before its end", is_essential=True)
    if all(row.is_wrong is None for row in run.rows):
        return not_run(VALUES, "the run did not check them; -c 1 does")
    return Check(VALUES, f"right at {count_of(len(run.rows), 'size')}")


def _speed(run: Run, subject: str, profiles: Profiles) -> Check:
    largest = max(run.rows, key=lambda row: (row.size_bytes, row.bus_gbytes))
    nodes = len(set(run.nodes))
    measured = f"{largest.bus_gbytes:g} GB/s at {largest.size_bytes / _GIB:.3g} GiB"
    measured += f" on {count_of(nodes, 'node')}" if nodes else ""
    if not run.is_all_reduce or len(run.nodes) == 1 or largest.size_bytes < _GIB:
        return not_run(SPEED, f"{measured}. It takes an all-reduce of 1 GiB or more between GPUs", True)
    key = "network_all_reduce_gbytes" if nodes > 1 else "all_reduce_gbytes"
    floor, board = getattr(profiles.expected(run.model), key), board_of(run.model)
    if floor is None and board and len(run.nodes) == nodes * _BOARD_GPUS:
        usual = getattr(board, key)
        # A network may be slower by design, so its usual speed can pass a run but not fail it.
        floor = usual if usual and (nodes == 1 or largest.bus_gbytes >= usual) else None
    if floor is None:
        return not_run(SPEED, f"{measured}, and health.expect has no `{key}` to hold it against", True)
    measured += f", against a floor of {floor}"
    is_slow = largest.bus_gbytes < floor
    return Check(SPEED, measured, [Symptom("all-reduce-slow", subject, [measured])] * is_slow)
