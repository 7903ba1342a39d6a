"""The launcher's own record of a run: what can be trusted, unlike the runners' spools.

A file of JSON lines. The first is the header, on disk before anything is spawned. Each later line
sets fields of the run, or with `rank`, of one task.
"""

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any

from gpupool.engines.local.launcher.names import record_name


@dataclass(slots=True)
class TaskRecord:
    pid: int | None = None
    start_ticks: int = 0
    ended_ms: int | None = None
    was_killed: bool = False
    """The runner outstayed a stop's deadline."""
    was_refused: bool = False
    """No runner could be started."""
    problem: str = ""


@dataclass(slots=True)
class RunRecord:
    run_id: str
    accepted_ms: int
    boot_id: str
    token: str
    """Random. It names the run's cgroups and marks its processes."""
    longest_stop_ms: int
    time_limit_ms: int | None
    tasks: list[TaskRecord]
    uid: int | None = None
    cgroup_root: str | None = None
    has_container: bool = False
    ports: dict[str, int] = field(default_factory=dict)
    stopped_ms: int | None = None
    deadline_ms: int | None = None
    timed_out: bool = False

    @property
    def has_ended(self) -> bool:
        return all(task.ended_ms is not None for task in self.tasks)

    def marker(self, rank: int) -> str:
        return f"{self.token}-{rank}"

    def cgroup(self, rank: int) -> str | None:
        return f"{self.cgroup_root}/gpupool-{self.marker(rank)}" if self.cgroup_root else None

    def apply(self, rank: int | None = None, **changes: Any) -> None:
        for key, value in changes.items():
            setattr(self if rank is None else self.tasks[rank], key, value)


def create_record(spool_fd: int, record: RunRecord) -> None:
    name = record_name(record.run_id)
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o640, dir_fd=spool_fd)
    try:
        with open(fd, "w") as file:
            file.write(json.dumps(asdict(record)))
            file.flush()
            os.fsync(fd)
        os.fsync(spool_fd)
    except OSError:
        os.unlink(name, dir_fd=spool_fd)
        raise


def amend_record(spool_fd: int, record: RunRecord, **changes: Any) -> None:
    """On disk, then in memory."""
    with open(os.open(record_name(record.run_id), os.O_WRONLY | os.O_APPEND, dir_fd=spool_fd), "w") as file:
        # The newline comes first, so that a line torn by a crash cannot spoil this one.
        file.write("\n" + json.dumps(changes))
    record.apply(**changes)


def read_record(spool_fd: int, run_id: str) -> RunRecord | None:
    """None if there is none, or if its header is not whole, in which case nothing was spawned."""
    try:
        with open(os.open(record_name(run_id), os.O_RDONLY | os.O_NOFOLLOW, dir_fd=spool_fd), "rb") as file:
            first, *later = file.read().split(b"\n")
        header = json.loads(first)
    except (FileNotFoundError, ValueError):
        return None
    record = RunRecord(**header | {"tasks": [TaskRecord(**task) for task in header["tasks"]]})
    for line in later:
        try:
            record.apply(**json.loads(line))
        except ValueError:
            continue
    return record
