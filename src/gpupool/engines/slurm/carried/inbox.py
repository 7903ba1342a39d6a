"""What the nodes' agents have carried up: statuses, logs and seats."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import msgspec

from gpupool.domain.errors import Unavailable
from gpupool.domain.wire.agent_messages import Delivery, Receipt, TaskReceipt, TaskUpdate
from gpupool.engines.protocol import LogPiece, LogSource
from gpupool.engines.slurm.carried.database import Database
from gpupool.engines.slurm.carried.logs import LogCopies, Progress
from gpupool.engines.slurm.carried.seats import Seats

_UNSAVED_LOG_BYTES = 4 * 1024 * 1024
"""The node still has what is not saved here, and sends it again after a restart."""
_NO_STATUSES: Mapping[tuple[int, str], bytes] = MappingProxyType({})

_SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    run_id TEXT PRIMARY KEY, unix_user TEXT NOT NULL, ranks INTEGER NOT NULL, is_live INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS live_runs ON runs (run_id) WHERE is_live;
CREATE TABLE IF NOT EXISTS logs (
    run_id TEXT, rank INTEGER, node TEXT, progress BLOB NOT NULL, PRIMARY KEY (run_id, rank, node)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS statuses (
    run_id TEXT, rank INTEGER, node TEXT, line BLOB NOT NULL, tag TEXT NOT NULL, written_ms INTEGER NOT NULL,
    PRIMARY KEY (run_id, rank, node)
) WITHOUT ROWID;
"""
# Among the files of a task that was started again, the one written last has the say.
_SAVE_STATUS = """
INSERT INTO statuses VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (run_id, rank, node) DO UPDATE
SET line = excluded.line, tag = excluded.tag, written_ms = excluded.written_ms
WHERE tag = excluded.tag OR written_ms <= excluded.written_ms
"""

_TaskKey = tuple[str, int, str]


@dataclass(slots=True)
class _OpenLog:
    progress: Progress
    saved_size: int


class RollCall(NamedTuple):
    at_ms: int
    present: frozenset[tuple[str, str]] | None
    """Run ids with their owners. None until the agent has given one."""


class Inbox:
    """Safe for several threads. A call that cannot use the disk raises `Unavailable`."""

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "inbox.db", _SCHEMA)
        self.seats = Seats(folder / "seats.db")
        self._copies = LogCopies(folder / "logs")
        self._wake: Callable[[], None] = lambda: None
        self._heard_ms: dict[str, int] = {}
        self._roll_calls: dict[str, RollCall] = {}
        self._no_roll_call = RollCall(time.time_ns() // 1_000_000, None)
        self._node_locks: dict[str, threading.Lock] = {}
        self._open_logs: dict[_TaskKey, _OpenLog] = {}
        self._lock = threading.Lock()
        """Keeps the live runs and their statuses in step with the database."""
        self._statuses: dict[str, Mapping[tuple[int, str], bytes]] = {}
        with self._database.transaction() as sql:
            live = sql.execute("SELECT run_id, unix_user, ranks FROM runs WHERE is_live")
            self._live: dict[str, tuple[str, int]] = {run_id: (user, ranks) for run_id, user, ranks in live}
            for run_id, rank, node, line in sql.execute("SELECT run_id, rank, node, line FROM statuses"):
                self._show((run_id, rank, node), line)

    def watch(self, wake: Callable[[], None]) -> None:
        """`wake` is called when a status has changed or a job has started."""
        self._wake = wake

    def expect(self, run_id: str, unix_user: str, ranks: int) -> None:
        """Before a launch. Agents are told to drop the files of any other run, user or rank."""
        if self._live.get(run_id) == (unix_user, ranks):
            return
        with self._lock:
            with self._database.transaction() as sql:
                sql.execute("REPLACE INTO runs VALUES (?, ?, ?, 1)", (run_id, unix_user, ranks))
            self._live[run_id] = unix_user, ranks

    def statuses(self, run_id: str) -> Mapping[tuple[int, str], bytes]:
        """The last spool line by rank and node, which is untrusted. The same object while unchanged."""
        return self._statuses.get(run_id, _NO_STATUSES)

    def forget(self, run_id: str) -> None:
        """Its logs stay, and what comes late is still added to them."""
        with self._lock:
            with self._database.transaction() as sql:
                sql.execute("UPDATE runs SET is_live = 0 WHERE run_id = ? AND is_live", (run_id,))
                sql.execute("DELETE FROM statuses WHERE run_id = ?", (run_id,))
            self._live.pop(run_id, None)
            self._statuses.pop(run_id, None)

    def has_forgotten(self, run_id: str, unix_user: str) -> bool:
        with self._database.transaction() as sql:
            query = "SELECT 1 FROM runs WHERE run_id = ? AND unix_user = ? AND NOT is_live"
            return sql.execute(query, (run_id, unix_user)).fetchone() is not None

    def read_log(self, source: LogSource, offset: int, limit: int) -> LogPiece:
        return self._copies.read(source, offset, limit)

    def heard_ms(self) -> Mapping[str, int]:
        """When each node's agent last spoke, since this process began."""
        return self._heard_ms.copy()

    def roll_call(self, node: str) -> RollCall:
        """Its agent's latest since this process began."""
        return self._roll_calls.get(node, self._no_roll_call)

    def receive(self, node: str, delivery: Delivery) -> Receipt:
        """A status is on the disk, with all of the log before it, before anyone hears of it."""
        heard_ms = self._heard_ms[node] = time.time_ns() // 1_000_000
        with self._node_locks.setdefault(node, threading.Lock()):
            if delivery.jobs and self.seats.note_all(node, delivery.jobs):
                self._wake()
            try:
                receipts = tuple(self._take_log(node, update) for update in delivery.tasks)
                taken = [
                    one for one, receipt in zip(delivery.tasks, receipts, strict=True) if receipt.is_taken
                ]
                self._save(node, taken)
            except OSError as error:
                raise Unavailable(f"the control plane cannot keep a log: {error.strerror}") from None
            if delivery.present is not None:
                self._roll_calls[node] = RollCall(heard_ms, frozenset(delivery.present))
        return Receipt(receipts)

    def close(self) -> None:
        self._copies.close()
        self.seats.close()
        self._database.close()

    def _take_log(self, node: str, update: TaskUpdate) -> TaskReceipt:
        if not self._is_expected(update):
            return TaskReceipt(is_unwanted=True)
        progress = self._open_log((update.run_id, update.rank, node)).progress
        if update.after != (offset := progress.offsets.get(update.tag, 0)):
            return TaskReceipt(offset=offset)
        if not progress.has_room_for(update):
            return TaskReceipt(is_unwanted=True)
        if update.log or update.offset < update.after:
            self._copies.append(node, update, progress)
        return TaskReceipt(is_taken=True, offset=progress.offsets.get(update.tag, 0))

    def _is_expected(self, update: TaskUpdate) -> bool:
        if (run := self._live.get(update.run_id)) is None:
            with self._database.transaction() as sql:
                query = "SELECT unix_user, ranks FROM runs WHERE run_id = ?"
                run = sql.execute(query, (update.run_id,)).fetchone()
        return run is not None and run[0] == update.owner and update.rank < run[1]

    def _open_log(self, key: _TaskKey) -> _OpenLog:
        if key not in self._open_logs:
            with self._database.transaction() as sql:
                query = "SELECT progress FROM logs WHERE run_id = ? AND rank = ? AND node = ?"
                row = sql.execute(query, key).fetchone()
            progress = msgspec.json.decode(row[0], type=Progress) if row else Progress()
            self._open_logs[key] = _OpenLog(progress, progress.size)
        return self._open_logs[key]

    def _save(self, node: str, updates: list[TaskUpdate]) -> None:
        due: dict[_TaskKey, _OpenLog] = {}
        for update in updates:
            log = self._open_logs[key := (update.run_id, update.rank, node)]
            allowance = 0 if update.is_last or update.status is not None else _UNSAVED_LOG_BYTES
            if log.progress.size - log.saved_size > allowance:
                self._copies.make_durable(*key)
                due[key] = log
        if self._commit(node, due, [update for update in updates if update.status is not None]):
            self._wake()
        for log in due.values():
            log.saved_size = log.progress.size
        for update in updates:
            if update.is_last:
                self._open_logs.pop((update.run_id, update.rank, node), None)

    def _commit(self, node: str, logs: dict[_TaskKey, _OpenLog], updates: list[TaskUpdate]) -> bool:
        """Says whether a status has changed."""
        if not logs and not updates:
            return False
        lines: dict[_TaskKey, bytes] = {}
        with self._lock:
            with self._database.transaction() as sql:
                for key, log in logs.items():
                    sql.execute(
                        "REPLACE INTO logs VALUES (?, ?, ?, ?)", (*key, msgspec.json.encode(log.progress))
                    )
                for update in updates:
                    key = update.run_id, update.rank, node
                    row = (*key, update.status, update.tag, update.written_ms)
                    if update.run_id in self._live and sql.execute(_SAVE_STATUS, row).rowcount:
                        lines[key] = update.status or b""
            return sum(self._show(key, line) for key, line in lines.items()) > 0

    def _show(self, key: _TaskKey, line: bytes) -> bool:
        run_id, rank, node = key
        shown = self.statuses(run_id)
        if is_new := shown.get((rank, node)) != line:
            self._statuses[run_id] = {**shown, (rank, node): line}
        return is_new
