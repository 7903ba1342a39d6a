"""Keeps a run's command from starting twice.

slurmctld saves its state only every few seconds. After a crash, it repeats the starts that it forgot.
"""

from __future__ import annotations

import os
import time

from gpupool.runner.slurm.files import home_folder
from gpupool.runner.slurm.outcome import LOST, UNDECIDED

# Slurm kills a first start that it has forgotten once that node has registered again.
_FIRST_ENDS_WITHIN_S = 15.0
_KILLED = 137
_POLL_S = 0.2


class Once:
    """A file in the user's home, which the nodes share. Where none can be made, every start is the first."""

    def __init__(self, workload_id: str, run_id: str, job_id: str) -> None:
        self._path = os.path.join(home_folder(workload_id), f"{run_id}.{job_id}.outcome")

    def earlier_outcome(self) -> int | None:
        """None for the first start."""
        try:
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
        except OSError:
            return None
        try:
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            return self._await_outcome()
        except OSError:
            pass
        return None

    def note(self, outcome: int) -> None:
        try:
            with open(self._path, "w") as file:
                file.write(f"{outcome}\n")
        except OSError:
            return

    def _await_outcome(self) -> int:
        deadline = time.monotonic() + _FIRST_ENDS_WITHIN_S
        while time.monotonic() < deadline:
            try:
                with open(self._path) as file:
                    outcome = int(file.read())
                return LOST if outcome == _KILLED else outcome
            except (OSError, ValueError):
                time.sleep(_POLL_S)
        return UNDECIDED
