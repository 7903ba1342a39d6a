"""On one machine, a run's processes by the launcher's records, which no job can write.

Ancestry and cgroups are open to the service user, and no stranger can enter a run's.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gpupool.agent.telemetry.tracing import Origin, cgroups_of
from gpupool.engines.local.launcher import names
from gpupool.engines.local.launcher.record import read_record
from gpupool.runner.processes import Process, read_process


class _Task(NamedTuple):
    run_id: str
    runner: tuple[int, int]
    cgroup_name: str | None

    @property
    def has_runner(self) -> bool:
        process = read_process(self.runner[0])
        return process is not None and process.identity == self.runner and not process.is_dead


class LocalOrigins:
    def __init__(self, records: Path) -> None:
        self._records = records

    def __call__(self, family: Sequence[Process]) -> Origin | None:
        tasks = list(_unended_tasks(self._records))
        ancestors = {process.identity for process in family}
        cgroups = {name for path in cgroups_of(family[0].pid) for name in path.split("/")}
        for task in tasks:
            if task.runner in ancestors or task.cgroup_name in cgroups:
                return Origin(run_id=task.run_id)
        # What a killed runner leaves has other parents, and the launcher is still clearing it away.
        return Origin() if all(task.cgroup_name or task.has_runner for task in tasks) else None


def has_live_runner(records: Path) -> bool:
    return any(task.has_runner for task in _unended_tasks(records))


def _unended_tasks(records: Path) -> Iterator[_Task]:
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    fd = os.open(records, os.O_RDONLY | os.O_DIRECTORY)
    try:
        files = filter(None, map(names.parse_name, os.listdir(fd)))
        for record in (read_record(fd, run_id) for run_id, rank in files if rank is None):
            if record is None or record.boot_id != boot_id:
                continue
            for rank, task in enumerate(record.tasks):
                if task.pid and task.ended_ms is None:
                    cgroup_name = os.path.basename(record.cgroup(rank) or "") or None
                    yield _Task(record.run_id, (task.pid, task.start_ticks), cgroup_name)
    finally:
        os.close(fd)
