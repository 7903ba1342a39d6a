"""The right to be a database's control plane.

The lock is a session's, so the server frees it when its holder dies or falls silent. Whoever takes it writes
their name into a row, and every transaction that writes checks that name. So a holder that gets the lock
back after a restart of the server knows whether another has had it, and one that does not know cannot write.
"""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sqlalchemy import Connection, Engine

from gpupool.domain.errors import Unavailable
from gpupool.store.postgresql.server import LOCKS, WRITER_LOCK, Server, Session

TABLE = "control_plane"
SILENCE_S = 4
"""After this, the server ends the holder's session."""

_HOLDER_LOCK = 2
_BEAT_S = 0.5
_DISMISSAL, _HANDOVER = "down-", "left-"
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
_END_WRITERS = f"""
SELECT pg_terminate_backend(pid) FROM pg_locks
WHERE locktype = 'advisory' AND (classid, objid, objsubid) = ({LOCKS}, {WRITER_LOCK}, 2)
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class Tenancy(NamedTuple):
    pool_id: str | None
    holder: str
    """The last to have taken the lock."""
    tables: frozenset[str]
    """But for the lock's own."""

    @property
    def is_dismissal(self) -> bool:
        return self.holder.startswith(_DISMISSAL)

    @property
    def has_left(self) -> bool:
        """In good order."""
        return self.holder.startswith((_DISMISSAL, _HANDOVER))


class DatabaseLock:
    """A store that is opened on this writes only until another has taken the lock."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.connected_s = 0.0
        """When its present session began, on the monotonic clock."""
        self._name = secrets.token_hex(8)
        self._session: Session | None = None
        self._is_locked = False
        self._held_until_s = 0.0
        self._is_closed = threading.Event()
        self._thread: threading.Thread | None = None

    def __str__(self) -> str:
        return str(self.server)

    @property
    def is_held(self) -> bool:
        """For certain, without asking."""
        return _now_s() < self._held_until_s

    @property
    def is_connected(self) -> bool:
        return self._session is not None

    def engine(self) -> Engine:
        return self.server.engine(self._check_writer)

    def look(self) -> Tenancy:
        with self._talking() as session:
            tables = frozenset(str(name) for (name,) in session.execute(_TABLES))
            row = session.execute(f"SELECT pool, holder FROM {TABLE}").fetchone() if TABLE in tables else None
        pool_id, holder = map(str, row) if row else (None, "")
        return Tenancy(pool_id, holder or "", tables - {TABLE})

    def try_to_take(self) -> bool:
        """Nothing changes until `claim`."""
        with self._talking() as session:
            if not self._is_locked:
                answer = session.execute(f"SELECT pg_try_advisory_lock({LOCKS}, {_HOLDER_LOCK})").fetchone()
                self._is_locked = answer == (True,)
        return self._is_locked

    def claim(self, pool_id: str, on_lost: Callable[[], None]) -> None:
        """From now on no earlier holder can write. `on_lost` is called on another thread."""
        began_s = _now_s()
        if not self.try_to_take():
            raise self._displaced()
        with self._talking() as session:
            # First for one that hangs in the middle of a restore, then for any that began meanwhile.
            session.execute(_END_WRITERS)
            with session.transaction():
                session.execute(
                    f"CREATE TABLE IF NOT EXISTS {TABLE} (pool text NOT NULL, holder text NOT NULL)"
                )
                session.execute(f"DELETE FROM {TABLE}")
                session.execute(f"INSERT INTO {TABLE} VALUES (%s, %s)", (pool_id, self._name))
            session.execute(_END_WRITERS)
        self._held_until_s = began_s + SILENCE_S
        self._thread = threading.Thread(target=self._keep, args=(on_lost,), name="database-lock", daemon=True)
        self._thread.start()

    def close(self, dismisses: bool = False) -> None:
        """With `dismisses`, those who wait for the lock find that they are not to take over."""
        self._is_closed.set()
        if self._thread is not None:
            self._thread.join(SILENCE_S)
            if self._thread.is_alive():  # in a call to a server that hangs
                return
        if self._thread is not None and self.is_connected:
            with suppress(Unavailable), self._talking() as session:
                names = (_DISMISSAL if dismisses else _HANDOVER) + self._name, self._name
                session.execute(f"UPDATE {TABLE} SET holder = %s WHERE holder = %s", names)
        self._hang_up()

    def _keep(self, on_lost: Callable[[], None]) -> None:
        while not self._is_closed.wait(_BEAT_S):
            with suppress(Unavailable):
                if not self._beat():
                    self._hang_up()
                    on_lost()
                    return

    def _beat(self) -> bool:
        """False if another has had the lock."""
        began_s, was_locked = _now_s(), self._is_locked
        is_locked = self.try_to_take()
        if self.look().holder != self._name:
            return False
        if is_locked:
            if not was_locked:
                # A write of its own that was cut off would keep out the next.
                with self._talking() as session:
                    session.execute(_END_WRITERS)
            self._held_until_s = began_s + SILENCE_S
        return True

    def _check_writer(self, connection: Connection) -> None:
        if connection.exec_driver_sql(f"SELECT holder FROM {TABLE}").scalar() != self._name:
            self._held_until_s = 0.0
            raise self._displaced()

    def _displaced(self) -> Unavailable:
        return Unavailable(f"another control plane has taken over the database {self}")

    @contextmanager
    def _talking(self) -> Iterator[Session]:
        try:
            with self.server.explained():
                if self._session is None:
                    self._session, self.connected_s = self.server.connect(), time.monotonic()
                    self._session.execute(f"SET idle_session_timeout = '{SILENCE_S}s'")
                    self._session.execute(f"SET idle_in_transaction_session_timeout = '{SILENCE_S}s'")
                yield self._session
        except Unavailable:
            self._hang_up()
            raise

    def _hang_up(self) -> None:
        self._is_locked, self._held_until_s = False, 0.0
        if self._session is not None:
            self._session.close()
            self._session = None


def _now_s() -> float:
    # The monotonic clock stands still while the machine is suspended, and the server's does not.
    return time.clock_gettime(time.CLOCK_BOOTTIME)
