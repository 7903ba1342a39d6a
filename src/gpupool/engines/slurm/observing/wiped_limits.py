"""Finds the limits that Slurm 24.11 hides.

Its main scheduler names a job's limit as the reason, and backfill wipes that, perhaps at once. No other
reason is wiped. So a job at the head of the queue that has none after the scheduler's passes is over a limit.
"""

import re
from collections.abc import Collection

from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.observing.queue import Job

UNNAMED_LIMIT = "a limit that Slurm does not name"
# One pass may be cut short before its first job.
_PASSES = 2
_MAIN_PASSES = re.compile(r"^Main schedule statistics.*\n(?:\t.*\n)*?\tTotal cycles: *([0-9]+)", re.MULTILINE)


class WipedLimits:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._passes: dict[str, tuple[int, int]] = {}
        """Of each job without a reason: the count after the first such look, and after the last."""

    def restore(self, jobs: list[Job], at_the_head: Collection[str]) -> list[Job]:
        """`jobs` were read just now."""
        waiting = (job for job in jobs if job.state == "PD" and job.reason == "None") if at_the_head else ()
        blank = [job.reference for job in waiting if job.reference in at_the_head]
        earlier, self._passes = self._passes, {}
        if not blank or (count := self._count_passes()) is None:
            return jobs
        limited = set()
        for reference in blank:
            first, last = earlier.get(reference, (count, count))
            # Only passes from before these lines were read count. The count begins again at midnight.
            if last - first >= _PASSES:
                limited.add(reference)
            self._passes[reference] = min(first, count), count
        return [job._replace(reason=UNNAMED_LIMIT) if job.reference in limited else job for job in jobs]

    def _count_passes(self) -> int | None:
        try:
            found = _MAIN_PASSES.search(self._commands.run("sdiag"))
        except Refused:  # as under PrivateData=usage
            return None
        return int(found[1]) if found else None
