"""How far a node's kernel log has been reported."""

import logging
from pathlib import Path
from typing import NamedTuple

import msgspec

_log = logging.getLogger(__name__)


class Cursor(NamedTuple):
    boot_id: str
    sequence: int


def load(path: Path) -> Cursor | None:
    """None only on the very first start."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Cursor)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError, UnicodeError):
        return Cursor("", -1)


def save(path: Path, cursor: Cursor) -> None:
    """It is not synced: a slow disk must hold up no report, and a power cut ends the boot that it is of."""
    draft = path.with_name(f".{path.name}")
    try:
        path.parent.mkdir(0o700, exist_ok=True)
        draft.write_bytes(msgspec.json.encode(cursor))
        draft.replace(path)
    except OSError as error:
        _log.warning("cannot save how far the kernel log has been reported, in %s: %s", path, error.strerror)
