"""Where a task's files are. A stem is the path of its spool and log, without the suffix."""

from __future__ import annotations

import os
import pwd

from gpupool.runner import slurm_spool
from gpupool.runner.slurm import allocation


def home_folder(workload_id: str) -> str:
    """In the user's home, which the nodes share. Without one, a path in which nothing can be made."""
    try:
        return os.path.join(pwd.getpwuid(os.geteuid()).pw_dir, ".gpupool", workload_id)
    except KeyError:
        return os.devnull


def create_files(run_id: str, rank: int) -> str:
    """The stem of two new, empty files. Empty if this node has no spool folder that takes them."""
    name = f"{run_id}.{rank}.{os.urandom(8).hex()}"
    stem = os.path.join(slurm_spool.ROOT, allocation.node(), slurm_spool.RUNS_FOLDER, name)
    try:
        for suffix in (slurm_spool.LOG_SUFFIX, slurm_spool.SPOOL_SUFFIX):
            os.close(os.open(stem + suffix, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except OSError:
        return ""
    return stem


def open_spool(stem: str) -> int | None:
    try:
        return os.open(stem + slurm_spool.SPOOL_SUFFIX, os.O_RDWR | os.O_NOFOLLOW) if stem else None
    except OSError:
        return None
