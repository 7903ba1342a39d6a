"""The prolog's records of which GPUs each job was given."""

import logging
import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from gpupool.domain.wire.agent_messages import MAX_GPUS, MAX_JOBS, JobStart

_NAME = re.compile(r"(?P<job_id>\d{1,20})\.(?P<seconds>\d{1,12})\.\d+", re.ASCII)
_GPUS = re.compile(rb"\d{1,3}(,\d{1,3})*\n")
_LONGEST_BYTES = 4 * MAX_GPUS

_log = logging.getLogger(__name__)


def waiting_starts(folder: Path) -> dict[Path, JobStart]:
    """As many as one delivery takes."""
    with os.scandir(folder) as entries:
        starts = ((Path(entry), start) for entry in entries if (start := _read(entry)))
        return dict(islice(starts, MAX_JOBS))


def _read(entry: os.DirEntry[str]) -> JobStart | None:
    if not (name := _NAME.fullmatch(entry.name)) or not entry.is_file(follow_symlinks=False):
        return None
    with suppress(OSError), open(entry, "rb") as file:
        text = file.read(_LONGEST_BYTES)
        gpus = {int(index) for index in text.split(b",")} if _GPUS.fullmatch(text) else set()
        if gpus and max(gpus) < MAX_GPUS:
            return JobStart(name["job_id"], int(name["seconds"]) * 1000, tuple(sorted(gpus)))
        _log.warning("the GPUs of job %s stay unknown: its record reads %r", name["job_id"], text[:80])
        os.unlink(entry)
    return None
