"""Evicts plain jobs. They get no signal from us: one that exited 0 on it would release its dependents."""

import logging
from collections.abc import Collection, Mapping

from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.notation import is_nothing
from gpupool.engines.slurm.observing.foreign import can_requeue
from gpupool.engines.slurm.observing.queue import Job

# A restart on the same node within a second or so fails the job for good: its credential is still revoked.
_SAFE_RESTART_MS = 2000

_log = logging.getLogger(__name__)


class Requeues:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self.delayed: dict[str, int | None] = {}
        """Victims that Slurm would keep waiting for minutes, by reference, with when they were seen gone."""
        self._revived: set[tuple[str, str]] = set()

    def evict(self, victims: Collection[Job]) -> None:
        requeued = [_whole(job) for job in victims if can_requeue(job)]
        ended = [_whole(job) for job in victims if not can_requeue(job)]
        self.delayed |= dict.fromkeys(requeued)
        if requeued:
            self._ask("scontrol", "requeue", ",".join(requeued))
        if ended:
            self._ask("scancel", *ended)

    def expect(self, struck: Collection[Job]) -> None:
        """Slurm itself requeues these, as their node goes down."""
        self.delayed |= dict.fromkeys(_whole(job) for job in struck if can_requeue(job))

    def revive(self, crashed: Collection[Job]) -> None:
        """Once waiting, a job no longer reads as having failed there."""
        fresh = [job for job in crashed if can_requeue(job) and (job.id, job.end_time) not in self._revived]
        for job in fresh:
            self.evict([job])
        self._revived = {(job.id, job.end_time) for job in crashed}

    def end_delays(self, jobs: Mapping[str, Job], now_ms: int) -> None:
        for reference, gone_ms in list(self.delayed.items()):
            job = jobs.get(reference) or jobs.get(f"{reference}+0")
            if job is not None and job.is_completing:
                continue
            if job is None or not job.waits:
                del self.delayed[reference]
            elif gone_ms is None:
                self.delayed[reference] = now_ms
            elif now_ms - gone_ms >= _SAFE_RESTART_MS:
                self._ask("scontrol", "update", f"JobId={reference}", "StartTime=now")
                del self.delayed[reference]

    def _ask(self, program: str, *arguments: str) -> None:
        try:
            self._commands.run(program, *arguments)
        except Refused as refusal:  # as when it has just ended
            _log.warning("%s %s: %s", program, " ".join(arguments), refusal.message)


def _whole(job: Job) -> str:
    return job.reference if is_nothing(job.leader_id) else job.leader_id
