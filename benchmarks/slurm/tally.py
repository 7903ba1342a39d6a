"""What became of the training, from Slurm's accounting, and how long replicas waited."""

import re
from collections.abc import Sequence
from typing import NamedTuple

SACCT_FIELDS = "State,Start,End,AllocTRES"

# Slurm's own preemption is recorded as the first, and `scontrol requeue` as the second.
_EVICTED = ("PREEMPTED", "REQUEUED")


class Runs(NamedTuple):
    count: int = 0
    gpu_seconds: int = 0


class Tally(NamedTuple):
    evicted: Runs
    finished: Runs
    running: Runs
    other: Runs
    """Such as failed."""


def tally(sacct: str, until_s: int) -> Tally:
    """As things stood at `until_s`, from `sacct --duplicates --allocations --parsable2` in Unix seconds."""
    totals = dict.fromkeys(Tally._fields, Runs())
    for line in sacct.splitlines():
        state, start, end, tres = line.split("|")
        gpus = re.search(r"gres/gpu=([0-9]+)", tres)
        if not gpus or not start.isdigit() or int(start) > until_s:
            continue
        if not end.isdigit() or int(end) > until_s:
            fate, end_s = "running", until_s
        else:
            fate = "evicted" if state in _EVICTED else "finished" if state == "COMPLETED" else "other"
            end_s = int(end)
        count, gpu_seconds = totals[fate]
        totals[fate] = Runs(count + 1, gpu_seconds + int(gpus[1]) * (end_s - int(start)))
    return Tally(**totals)


def replica_waits(changes: Sequence[tuple[float, int]], starts: Sequence[float]) -> list[float | None]:
    """For each rise by one in `changes`, a time and a count: how long until that many had started.

    Replicas are counted anew after each fall to none. None stands for one that never started.
    """
    waits: list[float | None] = []
    asked: list[float] = []
    before = 0
    for at, count in changes:
        if count > before:
            asked.append(at)
        elif count == 0:
            started = sorted(start for start in starts if asked[0] <= start <= at)
            waits += [start - since for since, start in zip(asked, started, strict=False)]
            waits += [None] * (len(asked) - len(started))
            asked = []
        before = count
    return waits
