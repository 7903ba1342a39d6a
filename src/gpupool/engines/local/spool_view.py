"""Every run's report, kept current at the cost of what changed in the spool folder."""

import os
import threading
from collections.abc import Mapping
from pathlib import Path

from inotify_simple import INotify, flags

from gpupool.domain.report import RunReport
from gpupool.domain.wire.routes import ReplicaAddress
from gpupool.engines.local.launcher import names
from gpupool.engines.local.launcher.record import RunRecord, read_record
from gpupool.engines.local.reports import read_status, task_report
from gpupool.engines.status import Status


class SpoolView:
    """Safe for several threads."""

    def __init__(self, folder: Path) -> None:
        self._lock = threading.Lock()
        self._inotify = INotify()
        self._inotify.add_watch(folder, flags.MODIFY | flags.DELETE | flags.MOVED_TO)
        self._folder_fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self._records: dict[str, RunRecord] = {}
        self._statuses: dict[str, list[Status]] = {}
        self._changed_names = set(os.listdir(self._folder_fd))
        self.reports: Mapping[str, RunReport] = {}
        """Replaced on a change and never edited, so that an observation stays as it was."""

    def fileno(self) -> int:
        """Readable when `refresh` may find news."""
        return int(self._inotify.fileno())

    def close(self) -> None:
        self._inotify.close()
        os.close(self._folder_fd)

    def refresh(self) -> None:
        with self._lock:
            for event in self._inotify.read(timeout=0):
                self._changed_names.add(event.name)
                if event.mask & flags.Q_OVERFLOW:
                    self._changed_names.update(os.listdir(self._folder_fd))
                    self._changed_names.update(map(names.record_name, self._records))
            changed: dict[str, set[int | None]] = {}
            for run_id, rank in filter(None, map(names.parse_name, self._changed_names)):
                changed.setdefault(run_id, set()).add(rank)
            fresh = {run_id: self._read_run(run_id, ranks) for run_id, ranks in changed.items()}
            # Only now, so that a failed read is tried again.
            self._changed_names.clear()
            if news := {key: report for key, report in fresh.items() if report != self.reports.get(key)}:
                merged = {**self.reports, **news}
                self.reports = {key: report for key, report in merged.items() if report}

    def _read_run(self, run_id: str, changed_ranks: set[int | None]) -> RunReport | None:
        """None among the ranks stands for the record."""
        earlier = self._records.get(run_id)
        record = earlier if earlier and None not in changed_ranks else read_record(self._folder_fd, run_id)
        if record is None:
            self._records.pop(run_id, None)
            self._statuses.pop(run_id, None)
            return None
        if earlier is None or earlier.token != record.token:
            earlier = None
            self._statuses[run_id] = [Status()] * len(record.tasks)
        statuses = self._statuses[run_id]
        for rank, task in enumerate(record.tasks):
            if earlier and earlier.tasks[rank].ended_ms is not None:
                continue  # a result does not change
            # Read after the record, so that a task that has ended shows its last words.
            if earlier is None or rank in changed_ranks or task.ended_ms is not None:
                status = read_status(self._folder_fd, names.spool_name(run_id, rank))
                statuses[rank] = status or statuses[rank]
        self._records[run_id] = record
        tasks = tuple(task_report(record, rank, status) for rank, status in enumerate(statuses))
        if "lifeline" not in record.ports:
            return RunReport(tasks)
        return RunReport(
            tasks, ReplicaAddress("127.0.0.1", record.ports["service"], record.ports["lifeline"])
        )
