"""A visit on Slurm: a step beside the task, so that Slurm authenticates it and no node opens a port."""

import contextlib
import socket
from collections.abc import Mapping

from gpupool.domain.errors import Unavailable
from gpupool.domain.wire.visit import Wanted
from gpupool.engines.protocol import LogSource
from gpupool.engines.slurm.commands import DEADLINE_S, Commands, Refused
from gpupool.engines.slurm.work import scripts
from gpupool.engines.slurm.work.journal import Entry

_OPTIONS = (f"--immediate={DEADLINE_S:.0f}", "--job-name=visit", "--mpi=none", "--cpu-bind=none", "--chdir=/")


def visit(
    commands: Commands, entries: Mapping[str, Entry], key: bytes, task: LogSource, wanted: Wanted
) -> socket.socket:
    entry = entries.get(task.run_id)
    job = entries.get(entry.holder_id) if entry and entry.holder_id else entry
    if job is None or job.job_id is None or job.fate is not None:
        raise Unavailable("Slurm is not running it")
    where = f"--jobid={job.job_id}", f"--nodelist={task.node}", *scripts.COURIER_OPTIONS, *_OPTIONS
    try:
        stream = commands.converse(
            "srun", *where, *scripts.PORTER, task.run_id, str(task.rank), user=job.unix_user
        )
    except Refused as refusal:
        raise Unavailable(refusal.message) from None
    # An srun that has failed has left its reason in the stream.
    with contextlib.suppress(OSError):
        stream.settimeout(DEADLINE_S)
        stream.sendall(f"{scripts.door_key(key, task.run_id)}\n".encode() + wanted.line())
    return stream
