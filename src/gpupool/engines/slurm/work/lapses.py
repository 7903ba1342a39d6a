"""slurmctld saves its state only every few seconds. This corrects what it says of a job after a crash."""

from collections.abc import Mapping

from gpupool.domain.node import Placement
from gpupool.domain.units import SECOND_MS
from gpupool.engines.slurm.notation import parse_time_ms
from gpupool.engines.slurm.observing.inventory import Inventory
from gpupool.engines.slurm.observing.queue import Job
from gpupool.engines.slurm.work.fates import VANISHED
from gpupool.engines.slurm.work.journal import Entry, Fate
from gpupool.engines.status import parse_status
from gpupool.runner.slurm.outcome import UNDECIDED

_Lines = Mapping[tuple[int, str], bytes]

_STARTED_TWICE = "Duplicate jobid"
_NOT_STARTABLE = 1 << 8
"""The wait status of a job that its node refuses, as for a credential that it has revoked."""
DRAIN_SHOWS_WITHIN_MS = 5 * SECOND_MS


def mend(
    entry: Entry, job: Job | None, lines: _Lines, inventory: Inventory, now_ms: int
) -> dict[str, object]:
    """Changes to the entry. `lines` are its runners' spools, never newer than a `job` that waits."""
    if (fate := entry.fate) is None:
        if job is None or not job.waits or (entry.start_ms is None and not lines):
            return {}
        return {"waits_again": True, **_whereabouts(entry, now_ms, lines, inventory)}
    if fate.state == VANISHED:
        return _whereabouts(entry, fate.end_ms, lines, inventory)
    if (fate.state, fate.wait_status) == ("F", -UNDECIDED):
        return {"waits_again": True, "fate": Fate("NF", 0, fate.end_ms)}
    is_cancelled = fate.state == "CA" and not entry.stopped_ms
    is_refused = is_cancelled or (fate.state, fate.wait_status) == ("F", _NOT_STARTABLE)
    if entry.has_used_id and not lines and is_refused and fate.end_ms - (entry.start_ms or 0) <= SECOND_MS:
        return {"fate": Fate("NF", 0, fate.end_ms)}
    if fate.state in ("F", "CA") and not entry.stopped_ms and _was_started_again(entry, inventory):
        statuses = [parse_status(line) for line in lines.values()]
        # A node often refuses the second start, which says nothing of the first.
        if not (statuses and all(one and one.finished and not one.signalled_ms for one in statuses)):
            return {"waits_again": True, "fate": Fate("NF", 0, fate.end_ms)}
    return {}


def may_be_refused(entry: Entry, job: Job | None, lines: _Lines, now_ms: int) -> bool:
    """Slurm cancels a job whose id a node still runs. The drain that tells this from scancel comes later."""
    if (fate := entry.fate) is None or fate.state != "CA" or entry.stopped_ms or not (job and job.node_list):
        return False
    start_ms = parse_time_ms(job.start_time) or 0
    has_begun = any(one and (one.started_ms or 0) >= start_ms for one in map(parse_status, lines.values()))
    return not has_begun and now_ms - fate.end_ms < DRAIN_SHOWS_WITHIN_MS


def _was_started_again(entry: Entry, inventory: Inventory) -> bool:
    rows = (inventory.rows.get(one.node) for one in entry.placements or ())
    is_cancelled = entry.fate is not None and entry.fate.state == "CA"
    is_refused = is_cancelled and any(row and row.is_closed and row.reason == _STARTED_TWICE for row in rows)
    return entry.waits_again or is_refused


def _whereabouts(entry: Entry, latest_ms: int, lines: _Lines, inventory: Inventory) -> dict[str, object]:
    """Only its runners still know that it ran, and it must not run again if it has finished."""
    tasks = sorted(lines)
    is_whole = [rank for rank, _ in tasks] == [*range(entry.ranks)]
    if entry.start_ms is not None or not is_whole or any(at not in inventory.rows for _, at in tasks):
        return {}
    status = parse_status(lines[tasks[0]])
    return {
        "start_ms": min(max((status and status.started_ms) or 0, entry.created_ms), latest_ms),
        "placements": tuple(Placement(node, (), 0, 0) for _, node in tasks),
    }
