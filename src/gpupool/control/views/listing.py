"""Pages of jobs and endpoints. The lock is held only to copy the list, and to describe those on the page."""

from collections.abc import Iterator
from heapq import nsmallest
from typing import NamedTuple

from gpupool.control.pool import Pool
from gpupool.control.views.foreign_views import foreign_info
from gpupool.control.views.workload_views import workload_info
from gpupool.domain.selection import Window, WorkSelection
from gpupool.domain.views.pool import WorkloadInfo

LIVE_STATES = ("running", "waiting")
FINAL_STATES = ("succeeded", "failed", "stopped")


class Entry(NamedTuple):
    """Running work sorts first and newest first, and the queue by priority and then by age."""

    is_waiting: bool
    rank: int
    order_ms: int
    id: str
    name: str
    project: str
    user: str


def live_entries(pool: Pool, kind: str) -> list[Entry]:
    with pool.reading():
        own = (
            list(pool.workloads.values())
            if kind == "job"
            else [pool.workloads[one] for one in pool.endpoint_ids]
        )
        runs, foreigners = list(pool.runs.values()), list(pool.foreign.values()) if kind == "job" else []
    started = {run.workload_id for run in runs if run.started_ms is not None or run.stop_cause}
    started |= {one.array_id for one in own if one.array_id and one.id in started}

    def entry(is_waiting: bool, level: int, submitted_ms: int, *names: str) -> Entry:
        return (
            Entry(True, -level, submitted_ms, *names)
            if is_waiting
            else Entry(False, 0, -submitted_ms, *names)
        )

    def all_of_them() -> Iterator[Entry]:
        for one in own:
            if one.id[0] == kind[0]:
                is_waiting = kind == "job" and one.id not in started
                yield entry(
                    is_waiting, one.priority.level, one.submitted_ms, one.id, one.name, one.project, one.user
                )
        for other in foreigners:
            job, owner = other.job, other.owner
            names = job.id, job.name, owner.project, owner.user
            yield entry(not job.placements, other.priority.level, job.submitted_ms, *names)

    return list(all_of_them())


def matching(entries: list[Entry], wanted: WorkSelection) -> list[Entry]:
    if wanted.state in LIVE_STATES:
        entries = [one for one in entries if one.is_waiting == (wanted.state == "waiting")]
    if wanted.project:
        entries = [one for one in entries if one.project == wanted.project]
    if wanted.user:
        entries = [one for one in entries if one.user == wanted.user]
    if part := wanted.search.lower():
        entries = [one for one in entries if part in one.name.lower() or part == one.id]
    return entries


def describe(pool: Pool, entries: list[Entry], window: Window) -> list[WorkloadInfo]:
    """What has ended since the list was made is left out."""
    infos = []
    shown = nsmallest(window.skip + window.size, entries)[window.skip :]
    with pool.reading():
        for one in shown:
            if workload := pool.workloads.get(one.id):
                infos.append(workload_info(pool, workload))
            elif foreigner := pool.foreign.get(one.id):
                infos.append(foreign_info(pool, foreigner))
    return infos


def ended(pool: Pool, wanted: WorkSelection, window: Window) -> list[WorkloadInfo]:
    found = pool.store.listings.ended_workloads(wanted, window)
    with pool.reading():
        return [workload_info(pool, one) for one in found]


def listed_names(pool: Pool, names: list[str]) -> set[str]:
    """The ledger also has imported jobs, and others' that have ended, which no list has."""
    with pool.reading():
        others = {one.job.name for one in pool.foreign.values()} if names else set()
    return {name for name in names if name in others or pool.store.latest_named(name)}
