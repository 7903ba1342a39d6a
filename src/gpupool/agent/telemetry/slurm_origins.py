"""On a Slurm node, a process's job by its cgroup or its slurmstepd, and its run by the runner's spool."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from gpupool.agent.task import STEM
from gpupool.agent.telemetry.tracing import Origin, cgroups_of, open_files, proc_text, real_uid
from gpupool.runner.processes import Process, all_processes
from gpupool.runner.slurm_spool import SPOOL_SUFFIX

# From the top, since users may make cgroups of any name below their own.
_JOB_CGROUP = re.compile(r"(?:/slurm[^/]*/uid_\d+|/system\.slice/[^/]*slurmstepd\.scope)/job_(\d+)(?:/|$)")
_SLURMS_CGROUP = re.compile(r"/system\.slice/[^/]*slurmstepd\.scope/")
_STEPD_TITLE = re.compile(r"slurmstepd: \[(\d+)\.")
_JOB_VARIABLE = re.compile(r"(?:^|\0)SLURM_JOB_ID=(\d+)")


class SlurmOrigins:
    def __init__(self, runs_folder: str) -> None:
        self._runs_folder = runs_folder

    def __call__(self, family: Sequence[Process]) -> Origin | None:
        cgroups = cgroups_of(family[0].pid)
        job_ids = [match[1] for path in cgroups if (match := _JOB_CGROUP.match(path))]
        job_ids = job_ids or [job_id for process in family if (job_id := _job_served_by(process.pid))]
        if job_ids:
            return Origin(self._run_of(family), job_ids[0])
        is_slurms = any(_SLURMS_CGROUP.match(path) for path in cgroups)
        return None if is_slurms or _may_have_escaped(family[0].pid) else Origin()

    def _run_of(self, family: Sequence[Process]) -> str | None:
        uid = real_uid(family[0].pid)
        for ancestor in reversed(family[1:]):
            for path in open_files(ancestor.pid) if real_uid(ancestor.pid) == uid else ():
                folder, name = os.path.split(path.removesuffix(" (deleted)"))
                stem = (
                    STEM.fullmatch(name.removesuffix(SPOOL_SUFFIX)) if name.endswith(SPOOL_SUFFIX) else None
                )
                if stem and folder == self._runs_folder:
                    return stem["run_id"]
        return None


def _job_served_by(pid: int) -> str | None:
    """Anyone can take that title, so only root's counts."""
    with suppress(FileNotFoundError, ProcessLookupError):
        if proc_text(pid, "comm") == "slurmstepd\n" and real_uid(pid) == 0:
            title = _STEPD_TITLE.match(proc_text(pid, "cmdline"))
            return title[1] if title else None
    return None


def _may_have_escaped(pid: int) -> bool:
    """Without cgroups, a job's daemon keeps only its environment. Anyone can set that: it ties nothing."""
    claimed = _JOB_VARIABLE.search(proc_text(pid, "environ"))
    return claimed is not None and any(_job_served_by(one.pid) == claimed[1] for one in all_processes())
