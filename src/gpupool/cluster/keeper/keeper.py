"""The keeper's state in memory, under one lock, and its slow calls."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import msgspec

from gpupool.client.client import Client
from gpupool.cluster.keeper.roster import Member, Roster
from gpupool.cluster.machine.system import run
from gpupool.cluster.messages import Report
from gpupool.domain.errors import PoolError, Unavailable
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.units import SECOND_MS
from gpupool.domain.views.pool import NodeInfo
from gpupool.home import write_private
from gpupool.providers.cloud import Cloud, Reservation

RESERVATION, MACHINES, MAINTENANCE = "the reservation", "the cloud's machines", "planned maintenance"
SHARED_PARTS = "the cloud's shared parts"
SILENT_AFTER_MS = 75 * SECOND_MS
_FAILS_FOR_MS = 12 * SECOND_MS
_COMMAND_TIMEOUT_S = 60
MOST_ERRANDS = 24
"""Clouds limit the rate of requests."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Word:
    """A machine's last."""

    report: Report
    heard_ms: int
    since_ms: int
    """From when it has had this error, or none, with this manifest."""


def on_a_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


class Keeper:
    def __init__(
        self,
        path: Path,
        pool: Client,
        connect: Callable[[ClusterSpec], Cloud],
        clock: Callable[[], int],
        spawn: Callable[[Callable[[], None]], None] = on_a_thread,
    ) -> None:
        self.pool = pool
        self.clock = clock
        self.began_ms = clock()
        self.fingerprint = ""
        self.may_have_lost_token = True
        self.words: dict[str, Word] = {}
        self.joined_ms: dict[str, int] = {}
        self.nodes: dict[str, NodeInfo] | None = None
        """As the pool last had them. None while it does not answer."""
        self.reservation: Reservation | None = None
        self.reservation_id: str | None = None
        """As the spec writes it."""
        self.problems: dict[str, str] = {}
        self.refusals: dict[str, str] = {}
        """The problems that will not pass by themselves."""
        self.since_ms: dict[str, int] = {}
        """When this or that was last done, or was first seen."""
        self.waiting_since_ms: dict[str, int] = {}
        self.wake = threading.Event()
        self.on_change: Callable[[], object] = lambda: None
        self.is_superseded: Callable[[], bool] = lambda: False
        """The head would start it from other code than it runs."""
        self.run: Callable[..., str] = partial(run, timeout_s=_COMMAND_TIMEOUT_S)
        self.generation = 0
        self.lock = threading.RLock()
        self._path = path
        self._connect = connect
        self._spawn = spawn
        self._errands: set[str] = set()
        self._depth = 0
        self._cloud_grounds: object = None
        self._saved = path.read_bytes()
        self._load()

    def _load(self) -> None:
        self.roster = msgspec.json.decode(self._saved, type=Roster)
        self.take_spec()

    def take_spec(self) -> None:
        self.spec = ClusterSpec.model_validate(self.roster.spec)
        os.environ.update(self.roster.environment)
        if self.reservation and self.reservation_id != self.spec.reservation:
            self.reservation = None
        self.reservation_id = self.spec.reservation
        if (grounds := (self.spec.cloud, self.roster.environment)) != self._cloud_grounds:
            self._cloud_grounds = grounds
            self.__dict__.pop("cloud", None)

    @property
    def is_outdated(self) -> bool:
        """An upgrade has ended, and the keeper itself is all that is left of the version before."""
        upgrade = self.roster.upgrade
        return upgrade is not None and upgrade.stage == "done" and self.is_superseded()

    @cached_property
    def cloud(self) -> Cloud:
        return self._connect(self.spec)

    @contextmanager
    def changing(self) -> Iterator[Roster]:
        """All or nothing, and on the disk before anything follows from it."""
        with self.lock:
            self._depth += 1
            try:
                yield self.roster
                if self._depth == 1 and (encoded := msgspec.json.encode(self.roster)) != self._saved:
                    write_private(self._path, encoded)
                    self._saved, self.generation = encoded, self.generation + 1
                    self.wake.set()
                    self.on_change()
            except BaseException:
                if self._depth == 1:
                    self._load()
                raise
            finally:
                self._depth -= 1

    def members(self) -> list[Member]:
        """Copies, to decide on without the lock."""
        with self.lock:
            return [msgspec.structs.replace(one) for one in self.roster.members.values()]

    def amend(self, name: str, **changes: object) -> None:
        with self.changing() as roster:
            for field, value in changes.items() if name in roster.members else ():
                setattr(roster.members[name], field, value)

    def is_due(self, what: str, every_ms: int) -> bool:
        if what in self.since_ms and self.clock() - self.since_ms[what] < every_ms:
            return False
        self.since_ms[what] = self.clock()
        return True

    def is_heard(self, name: str) -> bool:
        """A keeper that has just started has not had the time to miss anyone."""
        heard_ms = (
            self.words[name].heard_ms if name in self.words else self.joined_ms.get(name, self.began_ms)
        )
        return self.clock() - heard_ms < SILENT_AFTER_MS

    def lasting_error(self, name: str) -> str:
        """A first try may come before the head is ready for it, or meet a network's hiccup."""
        word = self.words.get(name)
        return word.report.error if word and self.clock() - word.since_ms >= _FAILS_FOR_MS else ""

    def is_busy(self) -> bool:
        return bool(self._errands)

    def send(self, what: str, errand: Callable[[], None], is_of_member: bool = False) -> None:
        """Unless one of that name is still out. Its failure is a warning until it next works."""
        with self.lock:
            if what in self._errands or (is_of_member and len(self._errands) >= MOST_ERRANDS):
                return
            self._errands.add(what)

        def work() -> None:
            try:
                with self.noting(what):
                    errand()
            finally:
                self._errands.discard(what)

        self._spawn(work)

    @contextmanager
    def noting(self, what: str) -> Iterator[None]:
        try:
            yield
            self.problems.pop(what, None)
            self.refusals.pop(what, None)
        except Exception as error:
            why = error.message if isinstance(error, PoolError) else f"{type(error).__name__}: {error}"
            if self.problems.get(what) != why:
                _log.error("%s: %s", what, why, exc_info=not isinstance(error, PoolError))
            self.problems[what] = why
            if not isinstance(error, Unavailable):
                self.refusals[what] = why
