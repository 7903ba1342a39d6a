"""Keeps a job that has succeeded from running again, though Slurm has lost the news and no agent told it."""

from __future__ import annotations

import os

from gpupool.runner.slurm.files import home_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpupool.runner.slurm.work import Work


def has_succeeded(work: Work) -> bool:
    return (path := _path(work)) is not None and os.path.exists(path)


def note_outcome(work: Work, outcome: int) -> None:
    if outcome == 0 and (path := _path(work)) is not None:
        try:
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        except OSError:
            return


def _path(work: Work) -> str | None:
    """`restart` keeps a job's id, and gives it a new time of submission."""
    if (submitted_ms := work.get("submitted_ms")) is None:
        return None
    return os.path.join(home_folder(work["workload_id"]), f"{submitted_ms}.succeeded")
