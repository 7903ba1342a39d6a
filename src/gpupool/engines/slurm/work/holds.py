"""Tells a user's own hold from the one that each job is submitted with, which a crash can bring back."""

from gpupool.engines.slurm.observing.queue import Job
from gpupool.engines.slurm.work.journal import Entry, Journal

BY_USER = "JobHeldUser"
"""An admin's hold has another reason, and always stays."""
RELEASE_IS_SAVED_AFTER_MS = 30_000
"""slurmctld takes up to 5 s."""


class Holds:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._free_ms: dict[str, tuple[int, int]] = {}
        """When each job was first and last seen free. Saving that would cost every waiting job a write."""

    def needs_release(self, entry: Entry, job: Job, now_ms: int) -> bool:
        """For a job that waits."""
        if not entry.is_released:
            return True
        first_ms, last_ms = self._free_ms.get(entry.run_id, (now_ms, now_ms))
        if job.reason != BY_USER:
            self._free_ms[entry.run_id] = first_ms, now_ms
            return False
        if entry.is_release_saved or (
            last_ms - first_ms >= RELEASE_IS_SAVED_AFTER_MS and not entry.is_endless
        ):
            self._journal.save(entry, is_release_saved=True)
            return False
        self.forget(entry.run_id)
        return True

    def forget(self, run_id: str) -> None:
        self._free_ms.pop(run_id, None)
