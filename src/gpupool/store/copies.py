"""Whole copies of the record. A copy is an SQLite file, from whichever database it comes."""

import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path

from gpupool.domain.errors import Unavailable

RESTORED_MARK = "restored"
"""When the backup was taken, until a control plane has caught up from there."""


class Unsound(Exception):
    pass


def copy_file(source: Path, target: Path, as_its_user: Callable[[], AbstractContextManager[None]]) -> str:
    """Of one moment, while others write. Returns its revision."""
    try:
        with closing(sqlite3.connect(target)) as copy:
            # The source's user need not be able to make files beside the target.
            copy.execute("PRAGMA journal_mode=OFF")
            with as_its_user(), closing(_open(source)) as original:
                original.backup(copy)
        with closing(_open(target)) as copy:
            return _sound_revision(copy)
    except (sqlite3.Error, Unsound) as error:
        raise Unavailable(f"cannot copy the database {source} to {target.parent.parent}: {error}") from None


def revision_of_file(path: Path) -> str:
    with closing(_open(path)) as database:
        return _revision(database)


def prepare_for_restore(path: Path, revision: str, taken_ms: int) -> int:
    """Returns how many workloads it has live. The schema stays, so that its own version can still open it."""
    try:
        with closing(_open(path)) as copy, copy:
            if _sound_revision(copy) != revision:
                raise Unsound("its record is not of the version that it says")
            copy.execute("REPLACE INTO marks (name, at_ms) VALUES (?, ?)", (RESTORED_MARK, taken_ms))
            return int(copy.execute("SELECT count(*) FROM workloads WHERE ended_ms IS NULL").fetchone()[0])
    except sqlite3.Error as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise Unavailable(f"cannot write {path}: {error}. Make room on its disk") from None
        raise Unsound(str(error)) from None


def _open(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=60)


def _revision(database: sqlite3.Connection) -> str:
    return str(database.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0])


def _sound_revision(database: sqlite3.Connection) -> str:
    if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise Unsound(" ".join(verdict.split()))
    return _revision(database)
