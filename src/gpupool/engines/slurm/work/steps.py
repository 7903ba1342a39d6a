"""Work in a guarantee. Its holder starts it as a step, on an order that a short step of ours carries in."""

import math
from functools import partial

from gpupool.domain.errors import InvalidInput
from gpupool.engines.protocol import Launch
from gpupool.engines.slurm.commands import Commands
from gpupool.engines.slurm.work import scripts
from gpupool.engines.slurm.work.errands import Errands
from gpupool.engines.slurm.work.journal import Entry, Journal

_DEADLINE_S = 10.0


class Steps:
    def __init__(self, commands: Commands, journal: Journal, errands: Errands, key: bytes) -> None:
        self._commands = commands
        self._journal = journal
        self._errands = errands
        self._key = key
        self.undelivered: dict[str, str] = {}
        """Start orders by run id. They are not saved: after a restart they come again."""

    def start(self, entry: Entry, launch: Launch, listens_everywhere: bool) -> None:
        holder = self._journal.entries.get(entry.holder_id or "")
        if holder is not None and holder.unix_user != entry.unix_user:
            raise InvalidInput(f"its guarantee's block runs work only as {holder.unix_user}")
        (place,) = launch.placements
        amounts = len(place.gpus), max(1, math.floor(place.millicpus / 1000)), place.memory_mib
        self.undelivered[entry.run_id] = scripts.start_order(launch, self._key, *amounts, listens_everywhere)
        self.tend(entry, has_spoken=False, now_ms=0)

    def tend(self, entry: Entry, has_spoken: bool, now_ms: int) -> None:
        holder = self._journal.entries.get(entry.holder_id or "")
        if entry.forgotten_ms is not None:
            self.drop(entry.run_id)
        elif entry.refusal or holder is None or holder.job_id is None or holder.fate is not None:
            return
        elif entry.deadline_ms is not None:
            order = scripts.stop_order(entry.run_id, entry.deadline_ms - now_ms)
            self._deliver(entry, holder.job_id, f"the stop by {entry.deadline_ms}", order)
        elif not entry.is_delivered:
            waiting = self.undelivered.get(entry.run_id)
            if has_spoken or (waiting and self._deliver(entry, holder.job_id, "the start", waiting)):
                self._journal.save(entry, is_delivered=True)
                self.undelivered.pop(entry.run_id, None)

    def drop(self, run_id: str) -> None:
        self._journal.delete(run_id)
        self._errands.forget(run_id)
        self.undelivered.pop(run_id, None)

    def _deliver(self, entry: Entry, job_id: str, what: str, order: str) -> bool:
        command = ("srun", f"--jobid={job_id}", *scripts.COURIER_OPTIONS, *scripts.COURIER)
        call = partial(
            self._commands.run, *command, stdin=order, user=entry.unix_user, deadline_s=_DEADLINE_S
        )
        return self._errands.send(entry.run_id, what, call)
