"""Reads what Slurm's accounting database remembers of jobs and nodes."""

import re
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from gpupool.domain.clusters.history import LOSSES_BY_STATE, Allocation, History, Outage
from gpupool.domain.clusters.slurm_names import TEST_ACCOUNT
from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm.commands import Commands, Refused, new_separator, split_records
from gpupool.engines.slurm.notation import expand_hosts, parse_time_ms, parse_tres

SeatsOf = Callable[[str, str, int, int | None], tuple[int, ...] | None]
"""From a job's id, a node, and a start and end, to the indices of the job's GPUs there."""

_FIELDS = "JobIDRaw,Submit,Start,End,State,User,Account,NodeList,AllocTRES,QOS,JobName"
_HOLDING = ("RUNNING", "SUSPENDED")
_JOBS_A_QUERY = 500
_CONTROLLER_DEADLINE_S = 3.0
_QUERY_DEADLINE_S = 120.0
_MIG_SLICES = re.compile(r"gres/gpu:[^=,]*[0-9]g\.[0-9]+gb[^=,]*=([0-9]{1,9})", re.IGNORECASE)


class _Job(NamedTuple):
    id: str
    submit: str
    start: str
    end: str
    state: str
    user: str
    account: str
    hosts: str
    tres: str
    qos: str
    name: str

    @property
    def submission(self) -> tuple[str, int]:
        return self.id, parse_time_ms(self.submit) or 0


def read_history(
    commands: Commands,
    start_ms: int,
    end_ms: int,
    seats_of: SeatsOf,
    unended: Collection[tuple[str, int]] = (),
) -> History:
    """Raises `Unavailable` or `Refused` if the jobs cannot be read.

    `unended` are the ids and submission times of jobs last seen running. They are read whatever the period,
    since an end can be dated back: that of a suspended job that is cancelled is its suspension.
    """
    # Asked first: a queue that is empty afterwards may have emptied too late for the query.
    is_complete = _has_stored_everything(commands)
    # Slurm cuts times down to seconds, and leaves out what only touches the period.
    since, until = _written(start_ms // 1000 - 1), _written(end_ms // 1000 + 1)
    # With a period, the states mean "at some time in it", whatever became of the job.
    jobs = _jobs(commands, f"--state={','.join(_HOLDING)}", f"--starttime={since}", f"--endtime={until}")
    jobs += _follow_up(commands, set(unended) - {job.submission for job in jobs})
    allocations = {one.key: one for job in jobs if (one := _allocation(job, seats_of))}
    try:
        outages = tuple(_outages(commands, since, until))
    except Refused:
        outages, is_complete = (), False
    return History(start_ms, end_ms, tuple(allocations.values()), outages, is_complete)


def history_begins_ms(commands: Commands) -> int | None:
    """When the cluster first registered with its database, unless the site has purged that event."""
    events = _events(commands, "Event=Cluster", "All_Time")
    return min((start_ms for _, start_ms, _, _ in events), default=None)


def _has_stored_everything(commands: Commands) -> bool:
    try:
        statistics = commands.run("sdiag", deadline_s=_CONTROLLER_DEADLINE_S)
    except (Unavailable, Refused):
        return False
    return re.search(r"DBD Agent queue size:\s*0\b", statistics) is not None


def _written(seconds: int) -> str:
    # Slurm reads 0 as no time at all.
    return datetime.fromtimestamp(max(seconds, 1), UTC).strftime("%Y-%m-%dT%H:%M:%S")


def _jobs(commands: Commands, *conditions: str) -> list[_Job]:
    separator = new_separator()
    output = commands.run(
        "sacct",
        "--allusers",
        "--duplicates",
        "--allocations",
        *conditions,
        "--noheader",
        "--parsable",
        f"--delimiter={separator}",
        f"--format={_FIELDS}",
        deadline_s=_QUERY_DEADLINE_S,
    )
    return [_Job(*record) for record in split_records(output, separator, len(_Job._fields))]


def _follow_up(commands: Commands, missing: set[tuple[str, int]]) -> Iterator[_Job]:
    job_ids = sorted({job_id for job_id, _ in missing})
    for first in range(0, len(job_ids), _JOBS_A_QUERY):
        jobs = _jobs(commands, f"--jobs={','.join(job_ids[first : first + _JOBS_A_QUERY])}")
        yield from (job for job in jobs if job.submission in missing)


def _period(job: _Job) -> tuple[int, int | None] | None:
    start_ms, end_ms = parse_time_ms(job.start), parse_time_ms(job.end)
    if start_ms is None:
        # 22.05 can erase the start of a requeued run. It then bills nothing, and so do we.
        return None if end_ms is None else (end_ms, end_ms)
    # Each part of a resized job is submitted at the resize, but 24.11 gives all of them the first start.
    start_ms = max(start_ms, job.submission[1])
    if end_ms is None:
        # For its first seconds, 22.05 can show a job that has started as pending.
        return start_ms, None if job.state in (*_HOLDING, "PENDING") else start_ms
    return start_ms, max(start_ms, end_ms)


def _allocation(job: _Job, seats_of: SeatsOf) -> Allocation | None:
    period, nodes, (gpus, gpu_type) = _period(job), expand_hosts(job.hosts), _whole_gpus(job.tres)
    # A node under test is on record as down, and its hours are nobody's use.
    if period is None or not nodes or gpus <= 0 or job.account == TEST_ACCOUNT:
        return None
    start_ms, end_ms = period
    seats = {node: seats_of(job.id, node, start_ms, end_ms) for node in nodes}
    return Allocation(
        key=f"{job.id}-{job.submit}-{job.start}",
        engine_id=job.id,
        name=job.name,
        unix_user=job.user,
        account=job.account,
        submitted_ms=job.submission[1],
        start_ms=start_ms,
        end_ms=end_ms,
        nodes=nodes,
        gpus=gpus,
        gpu_type=gpu_type,
        seats={node: indices for node, indices in seats.items() if indices is not None},
        qos=job.qos,
        lost_to=LOSSES_BY_STATE.get(job.state),
        was_cut_off=job.state.startswith(("CANCELLED", "NODE_FAIL")),
    )


@lru_cache(maxsize=8192)
def _whole_gpus(tres: str) -> tuple[int, str | None]:
    """Slurm counts a MIG slice as one of `gres/gpu`."""
    slices = sum(map(int, _MIG_SLICES.findall(tres)))
    return parse_tres(tres).gpus - slices, parse_tres(_MIG_SLICES.sub("", tres)).gpu_type


def _outages(commands: Commands, since: str, until: str) -> Iterator[Outage]:
    for node, start_ms, end_ms, state in _events(commands, "Event=Node", f"Start={since}", f"End={until}"):
        # A node that was switched off to save power is idle, and not faulty.
        if node and not state.upper().startswith("IDLE"):
            yield Outage(node, start_ms, end_ms)


def _events(commands: Commands, *conditions: str) -> Iterator[tuple[str, int, int | None, str]]:
    """sacctmgr has no choice of separator, so the reason, which is free text, is not asked for."""
    query = ("show", "event", *conditions, "Format=NodeName,Start,End,State")
    output = commands.run("sacctmgr", "--noheader", "--parsable", *query)
    for node, start, end, state in split_records(output, "|", 4):
        if (start_ms := parse_time_ms(start)) is not None:
            yield node, start_ms, parse_time_ms(end), state
