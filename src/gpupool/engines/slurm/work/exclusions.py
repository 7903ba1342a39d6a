"""Keeps waiting jobs that have secrets off the nodes where no agent could open them."""

import logging

from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.work.journal import Entry, Journal

# One silent agent concerns every such job, and each takes a call.
_MOST_UPDATES_IN_A_LOOK = 20

_log = logging.getLogger(__name__)


class Exclusions:
    def __init__(self, commands: Commands, journal: Journal) -> None:
        self._commands = commands
        self._journal = journal
        self._updates = 0
        self.keyless: frozenset[str] | None = None
        """None while agents may only be on their way back."""

    def begin_look(self, keyless: frozenset[str] | None) -> None:
        self.keyless, self._updates = keyless, 0

    def of(self, entry: Entry) -> frozenset[str]:
        if not entry.is_sealed:
            return frozenset()
        return frozenset(entry.keyless) if self.keyless is None else self.keyless

    def keep(self, entry: Entry) -> Entry:
        """For a job that waits. One that is about to be released never has to wait its turn."""
        wanted = tuple(sorted(self.of(entry)))
        if wanted == entry.keyless or (entry.is_released and self._updates >= _MOST_UPDATES_IN_A_LOOK):
            return entry
        self._updates += 1
        changes = f"JobId={entry.job_id}", f"ExcNodeList={','.join(sorted({*entry.unsuitable, *wanted}))}"
        try:
            self._commands.run("scontrol", "update", *changes)
        except Refused as refusal:  # as when it has just started
            _log.info("scontrol update %s: %s", " ".join(changes), refusal.message)
            return entry
        return self._journal.save(entry, keyless=wanted)
