"""Which control plane runs a pool. On PostgreSQL, a further one stands by until the database's lock is free.

The next begins only once it also has the home's lock, which the kernel frees when the last one's process is
gone. So two never act at once, however the first one fails.
"""

import logging
import os
import secrets
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path
from pwd import struct_passwd
from typing import TYPE_CHECKING, NoReturn

from gpupool.domain.errors import Conflict, InvalidInput, PoolError, Unavailable
from gpupool.home import Home, write_private
from gpupool.server import occupancy
from gpupool.store.places import Place, server_at

if TYPE_CHECKING:
    from gpupool.store.postgresql.lock import DatabaseLock, Tenancy

_POLL_S = 0.2
_HEAD_START_S = 3.0
"""For a control plane that lives, to get its lock back from a server that has restarted."""
_LEAVES_WITHIN_S = 0.7
_EXITS_WITHIN_S = 10.0
_STALE_LOCK_S = 6.0
"""A lock that outlasts this, with no control plane in the home, is no leftover of a crash."""

_log = logging.getLogger(__name__)


class Dismissed(Conflict):
    """The pool was taken down on purpose, so a standby has nothing to take over."""


class Tenure:
    """Of the home's own SQLite file, which the home's lock is enough for."""

    def __init__(self, home: Home) -> None:
        self.place: Place = home.database
        self.has_stood_by = False
        self.dismisses_standbys = False
        """Once it ends."""

    @property
    def problem(self) -> str | None:
        """Why it may not act now."""
        return None

    def move_in(self) -> None:
        """With the home's lock, and while the process may still be root."""

    def mark_home(self) -> None:
        """Before the first table is made."""

    def require(self) -> None:
        if problem := self.problem:
            raise Unavailable(problem)


class _LockedTenure(Tenure):
    def __init__(self, home: Home, lock: "DatabaseLock") -> None:
        super().__init__(home)
        self.place = self._lock = lock
        self._home = home
        self._pool_id = ""
        self._patience_s = _LEAVES_WITHIN_S
        self._is_over = threading.Event()

    @property
    def problem(self) -> str | None:
        if self._lock.is_held:
            return None
        return f"the database {self._lock} does not answer, so nothing starts, stops or is saved"

    def await_lock(self, on_standby: Callable[[], None]) -> None:
        home, lock, began_s = self._home, self._lock, time.monotonic()
        first = lock.look()
        check_belongs(home, first, str(lock))
        while True:
            is_occupied, now_s = home.control_plane_pid() is not None, time.monotonic()
            # It has answered once, so it is waited for.
            with suppress(Unavailable):
                may_try = not is_occupied or now_s - lock.connected_s > _HEAD_START_S
                is_taken, tenancy = may_try and lock.is_connected and lock.try_to_take(), lock.look()
                if self.has_stood_by and tenancy.is_dismissal and tenancy.holder != first.holder:
                    raise Dismissed("The pool was taken down, so this standby has stopped too.")
                if is_taken:
                    break
            if not self.has_stood_by and (is_occupied or now_s - began_s > _STALE_LOCK_S):
                self.has_stood_by = True
                on_standby()
            time.sleep(_POLL_S)
        self._pool_id = check_belongs(home, tenancy, str(lock))
        self._patience_s = _EXITS_WITHIN_S if tenancy.has_left else _LEAVES_WITHIN_S

    def claim(self) -> None:
        self._lock.claim(self._pool_id, self._leave)
        home, began_s, killed = self._home, time.monotonic(), None
        while (pid := home.control_plane_pid()) is not None:
            # One that is cut off from the database, on whatever machine, still sees this.
            with suppress(OSError):
                home.successor.touch()
            if time.monotonic() - began_s > self._patience_s and pid != killed:
                _kill_if_here(killed := pid, home.lock)
            time.sleep(_POLL_S / 4)

    def move_in(self) -> None:
        self._home.successor.unlink(missing_ok=True)
        threading.Thread(target=self._watch_for_successor, name="succession", daemon=True).start()

    def mark_home(self) -> None:
        if not self._home.pool_id.exists():
            write_private(self._home.pool_id, self._pool_id.encode())

    def close(self) -> None:
        self._is_over.set()
        self._lock.close(self.dismisses_standbys)

    def _watch_for_successor(self) -> None:
        while not self._is_over.wait(_POLL_S):
            if not self._lock.is_held and os.path.exists(self._home.successor):
                self._leave()

    def _leave(self) -> NoReturn:
        """At once: an orderly stop would run one more cycle, and stop the gateway."""
        _log.critical("another control plane has taken over the database %s, so this one exits", self._lock)
        os._exit(PoolError.exit_status)


def take_turn(
    home: Home,
    url: str | None,
    service: struct_passwd | None,
    stack: ExitStack,
    on_standby: Callable[[], None],
) -> Tenure:
    """Returns when the home is free for this process. `on_standby` is called if that may take long."""
    if url is None:
        return Tenure(home)
    server = server_at(url)
    from gpupool.store.postgresql.lock import DatabaseLock

    tenure = _LockedTenure(home, DatabaseLock(server))
    stack.callback(tenure.close)
    server.as_its_user = partial(occupancy.acting_as, service)
    tenure.await_lock(on_standby)
    # From here on there are other threads, and soon the process is that user.
    server.as_its_user = nullcontext
    tenure.claim()
    return tenure


def check_belongs(home: Home, tenancy: "Tenancy", database: str) -> str:
    """Returns the pool's id. With another's record, or an empty one, the pool would stop all of its work."""
    if (own_id := home.read_pool_id()) is not None:
        if tenancy.pool_id == own_id:
            return own_id
        found = "another's" if tenancy.tables else "nothing"
        raise InvalidInput(
            f"the database {database} should hold the record of the pool in {home.root}, and holds {found}. "
            "Name the right one with --database, or put the record back with `gpupool restore`"
        )
    if tenancy.tables and tenancy.pool_id is None:
        raise InvalidInput(
            f"the database {database} has another program's tables. Give the pool an empty one"
        )
    if tenancy.tables:
        raise InvalidInput(
            f"the database {database} holds a pool whose state folder is not {home.root}. A standby needs "
            "the same GPUPOOL_HOME, and a new pool an empty database. If the folder is lost, use "
            "`gpupool restore`"
        )
    return secrets.token_hex(8)


def _kill_if_here(pid: int, lock: Path) -> None:
    """On a shared file system the number may be of another machine's process, and here anyone's."""
    with suppress(OSError), ExitStack() as stack:
        process = os.pidfd_open(pid)
        stack.callback(os.close, process)
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if descriptor.samefile(lock):
                    _log.warning("the last control plane (pid %d) hangs, so it is killed", pid)
                    signal.pidfd_send_signal(process, signal.SIGKILL)
                    return
