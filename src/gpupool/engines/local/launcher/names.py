"""Every name under the launcher's and the workloads' folders. Ids become paths only here."""

import hashlib
import re

from gpupool.domain.errors import InvalidInput

SOCKET = "socket"
LOCK = "lock"
LOG = "launcher.log"
HEARTBEAT = "heartbeat"
WATCH_END = "watch-end"
SPOOL_FOLDER = "spool"
CHECKPOINT_FOLDER = "checkpoints"
UPLOADS_FOLDER = "uploads"

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


def checked_id(text: str) -> str:
    if not _ID.fullmatch(text):
        raise InvalidInput(
            f"{text[:200]!r} cannot be an id: use at most 128 letters, digits, '.', '_' and '-', "
            "beginning with a letter or digit."
        )
    return text


def record_name(run_id: str) -> str:
    return f"{checked_id(run_id)}.record"


def spool_name(run_id: str, rank: int) -> str:
    return f"{checked_id(run_id)}.{rank:d}.spool"


def door_name(run_id: str, rank: int) -> str:
    """In the spool folder, and short enough for a socket."""
    return f"{hashlib.sha256(run_id.encode()).hexdigest()[:32]}.{rank:d}.door"


def log_name(run_id: str, rank: int) -> str:
    return f"{checked_id(run_id)}.{rank:d}.log"


def parse_name(name: str) -> tuple[str, int | None] | None:
    """The run id of a file in the spool folder, with the rank if it is a task's spool."""
    if match := re.fullmatch(rf"({_ID.pattern})(?:\.record|\.([0-9]+)\.spool)", name):
        return match[1], int(match[2]) if match[2] else None
    return None
