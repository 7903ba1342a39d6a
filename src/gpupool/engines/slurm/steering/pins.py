"""Puts a waiting job first in Slurm's order and ties it to nodes, and undoes that.

A nice value does it, since a QOS cannot be changed back once the job runs, and it tells the job's priority.
"""

import logging
from collections.abc import Mapping
from pathlib import Path

import msgspec

from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.observing.queue import Job
from gpupool.home import write_private

VETTING_NICE = -500_000_000
NEWCOMER_NICE = -1_000_000_000
HOLDER_NICE = -2_000_000_000

_log = logging.getLogger(__name__)


class _Pinned(msgspec.Struct, frozen=True):
    nice_before: int
    nodes: tuple[str, ...] | None
    """None until Slurm has confirmed them."""


class Pins:
    """Kept on disk, since a pinned job that is later requeued must be freed, whenever that happens."""

    def __init__(self, commands: Commands, path: Path) -> None:
        self._commands = commands
        self._path = path
        saved = path.read_bytes() if path.exists() else b"{}"
        self.pinned = msgspec.json.decode(saved, type=dict[str, _Pinned])
        """By the job's reference."""

    def nodes_of(self, reference: str) -> tuple[str, ...]:
        return (self.pinned[reference].nodes or ()) if reference in self.pinned else ()

    def being_vetted(self) -> set[str]:
        """Those that are first in the order, and tied to no node."""
        return {reference for reference, pinned in self.pinned.items() if pinned.nodes == ()}

    def keep(self, wanted: Mapping[str, tuple[str, ...]], jobs: Mapping[str, Job]) -> None:
        for reference in self.pinned.keys() - wanted.keys():
            job = jobs.get(reference)
            if job is not None and (job.holds_gpus or job.is_completing):
                continue
            if job is not None and job.waits:
                self._update(reference, self.pinned[reference].nice_before, ())
            self._save(reference, None)
        for reference, nodes in wanted.items():
            if (job := jobs.get(reference)) is not None and job.waits:
                self.pin(reference, nodes, int(job.nice or 0))

    def pin(self, reference: str, nodes: tuple[str, ...], nice: int) -> None:
        known = self.pinned.get(reference)
        if known is None or known.nodes != nodes:
            nice_before = nice if known is None else known.nice_before
            self._save(reference, _Pinned(nice_before, None))
            self._update(reference, min(nice_before, NEWCOMER_NICE if nodes else VETTING_NICE), nodes)
            self._save(reference, _Pinned(nice_before, nodes))

    def _update(self, reference: str, nice: int, nodes: tuple[str, ...]) -> None:
        changes = (f"JobId={reference}", f"Nice={nice}", f"ReqNodeList={','.join(nodes)}")
        try:
            self._commands.run("scontrol", "update", *changes)
        except Refused as refusal:  # as when it has just started
            _log.info("scontrol update %s: %s", " ".join(changes), refusal.message)

    def _save(self, reference: str, pinned: _Pinned | None) -> None:
        changed = {key: one for key, one in (self.pinned | {reference: pinned}).items() if one is not None}
        write_private(self._path, msgspec.json.encode(changed))
        self.pinned = changed
