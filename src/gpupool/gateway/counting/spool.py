"""Tallies on disk until the control plane has booked them. Every method blocks, so a thread calls them.

Rows that are not yet in a batch add up by key, endpoint and minute, so an outage of days costs one row for
each busy minute. A batch is written before it is first sent, and so never changes.
"""

import logging
import secrets
import sqlite3
from collections.abc import Collection
from dataclasses import astuple
from pathlib import Path

import msgspec

from gpupool.domain.wire.traffic import Tally, TallyBatch

MAX_BATCH_TALLIES = 1000

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA wal_autocheckpoint = 100;
PRAGMA cache_size = -512;
CREATE TABLE IF NOT EXISTS spool (name TEXT NOT NULL, serial INTEGER NOT NULL, batch BLOB);
CREATE TABLE IF NOT EXISTS tallies (
    minute, key_id, project, endpoint, first_ms, last_ms, requests, errors, estimated, input, output,
    PRIMARY KEY (minute, key_id, project, endpoint)
) WITHOUT ROWID;
"""
_ADD = """
INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (minute, key_id, project, endpoint)
DO UPDATE SET first_ms = min(first_ms, excluded.first_ms), last_ms = max(last_ms, excluded.last_ms),
    requests = requests + excluded.requests, errors = errors + excluded.errors,
    estimated = estimated + excluded.estimated,
    input = input + excluded.input, output = output + excluded.output
"""
_OLDEST = "SELECT * FROM tallies ORDER BY minute, key_id, project, endpoint LIMIT ?"
_REMOVE = "DELETE FROM tallies WHERE (minute, key_id, project, endpoint) = (?, ?, ?, ?)"

log = logging.getLogger(__name__)


class SpoolError(Exception):
    """Nothing was changed, and the same call may be made again."""


class Spool:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._database: sqlite3.Connection | None = None

    def advance(self, new: Collection[Tally], booked: TallyBatch | None) -> TallyBatch | None:
        """In one transaction: forget `booked`, add `new`, and give the batch that is now to be sent."""
        try:
            database = self._database or self._open()
            with database:
                database.executemany(_ADD, [(each.last_ms // 60_000, *astuple(each)) for each in new])
                return _next_batch(database, booked)
        except (sqlite3.Error, msgspec.DecodeError) as error:
            self.close()
            if type(error) is sqlite3.DatabaseError or isinstance(error, msgspec.DecodeError):
                self._set_aside(error)
            raise SpoolError(str(error)) from error

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _open(self) -> sqlite3.Connection:
        self._database = database = sqlite3.connect(self._path, timeout=0, check_same_thread=False)
        database.executescript(_SCHEMA)
        if database.execute("SELECT 1 FROM spool").fetchone() is None:
            with database:
                database.execute("INSERT INTO spool VALUES (?, 0, NULL)", [secrets.token_hex(16)])
        return database

    def _set_aside(self, cause: Exception) -> None:
        damaged = self._path.with_suffix(".damaged")
        try:
            self._path.replace(damaged)
            Path(f"{self._path}-wal").unlink(missing_ok=True)
        except OSError as error:
            raise SpoolError(str(error)) from error
        log.error("The usage spool is damaged (%s), and its usage is lost. It is kept as %s.", cause, damaged)


def _next_batch(database: sqlite3.Connection, booked: TallyBatch | None) -> TallyBatch | None:
    name, serial, sealed = database.execute("SELECT * FROM spool").fetchone()
    if sealed and not (booked and (booked.spool, booked.serial) == (name, serial)):
        return msgspec.json.decode(sealed, type=TallyBatch)
    rows = database.execute(_OLDEST, [MAX_BATCH_TALLIES]).fetchall()
    if not rows:
        if sealed:
            database.execute("UPDATE spool SET batch = NULL")
        return None
    batch = TallyBatch(name, serial + 1, tuple(Tally(*row[1:]) for row in rows))
    database.executemany(_REMOVE, [row[:4] for row in rows])
    database.execute("UPDATE spool SET serial = ?, batch = ?", [batch.serial, msgspec.json.encode(batch)])
    return batch
