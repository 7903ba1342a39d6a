"""Reads what Slurm's accounting database remembers of jobs and nodes."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache

from gpupool.domain.errors import Unavailable
from gpupool.domain.history import Allocation, History, Outage
from gpupool.engines.slurm.commands import Commands, Refused, new_separator, split_records
from gpupool.engines.slurm.notation import expand_hosts, parse_time_ms, parse_tres

SeatsOf = Callable[[str, str, int, int | None], tuple[int, ...] | None]
"""From a job's id, a node, and a start and end, to the indices of the job's GPUs there."""

_FIELDS = ("JobIDRaw", "Submit", "Start", "End", "User", "Account", "NodeList", "AllocTRES", "JobName")
_CONTROLLER_DEADLINE_S = 3.0
_QUERY_DEADLINE_S = 120.0
_MIG_SLICES = re.compile(r"gres/gpu:[^=,]*[0-9]g\.[0-9]+gb[^=,]*=([0-9]+)", re.IGNORECASE)


def read_history(commands: Commands, start_ms: int, end_ms: int, seats_of: SeatsOf) -> History:
    """Raises `Unavailable` or `Refused` if the jobs cannot be read."""
    # Asked first: a queue that is empty afterwards may have emptied too late for the query.
    is_complete = _has_stored_everything(commands)
    # Slurm cuts times down to seconds, and leaves out what only touches the period.
    since, until = _written(start_ms // 1000 - 1), _written(end_ms // 1000 + 1)
    allocations = {one.key: one for one in _allocations(commands, since, until, seats_of)}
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


def _allocations(commands: Commands, since: str, until: str, seats_of: SeatsOf) -> Iterator[Allocation]:
    separator = new_separator()
    output = commands.run(
        "sacct",
        "--allusers",
        "--duplicates",
        "--allocations",
        # With a period, these mean "at some time in it", whatever became of the job.
        "--state=RUNNING,SUSPENDED",
        f"--starttime={since}",
        f"--endtime={until}",
        "--noheader",
        "--parsable",
        f"--delimiter={separator}",
        f"--format={','.join(_FIELDS)}",
        deadline_s=_QUERY_DEADLINE_S,
    )
    records = split_records(output, separator, len(_FIELDS))
    return (allocation for record in records if (allocation := _allocation(record, seats_of)))


def _allocation(record: Sequence[str], seats_of: SeatsOf) -> Allocation | None:
    job_id, submit, start, end, user, account, hosts, tres, name = record
    start_ms, end_ms, nodes = parse_time_ms(start), parse_time_ms(end), expand_hosts(hosts)
    gpus, gpu_type = _whole_gpus(tres)
    if start_ms is None or not nodes or gpus <= 0:
        return None
    end_ms = None if end_ms is None else max(start_ms, end_ms)
    seats = {node: seats_of(job_id, node, start_ms, end_ms) for node in nodes}
    return Allocation(
        key=f"{job_id}-{submit}-{start}",
        engine_id=job_id,
        name=name,
        unix_user=user,
        account=account,
        submitted_ms=parse_time_ms(submit) or start_ms,
        start_ms=start_ms,
        end_ms=end_ms,
        nodes=nodes,
        gpus=gpus,
        gpu_type=gpu_type,
        seats={node: indices for node, indices in seats.items() if indices is not None},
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
