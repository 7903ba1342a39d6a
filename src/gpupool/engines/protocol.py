"""The one contract between the control loop and whatever runs the work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from gpupool.domain.node import Node, Placement
from gpupool.domain.report import RunReport


@dataclass(frozen=True, slots=True)
class EngineInfo:
    name: str
    isolation: Literal["enforced", "advisory"]
    owner: str | None
    """The one Unix user whose work a single-user pool runs. None in a shared pool."""


@dataclass(frozen=True, slots=True)
class Service:
    """What makes a run a replica: it is probed, restarted when it exits, and drained before a stop."""

    ready_path: str | None
    """An HTTP path that answers 2xx when ready. With None, accepting connections is enough."""
    ready_timeout_ms: int
    drain_timeout_ms: int
    secret: str


@dataclass(frozen=True, slots=True)
class Launch:
    run_id: str
    workload_id: str
    name: str
    unix_user: str
    command: tuple[str, ...]
    workdir: str | None
    """Absolute. None is the user's home."""
    env: Mapping[str, str]
    placements: tuple[Placement, ...]
    """One task each, by node rank."""
    restarts: int
    grace_ms: int
    time_limit_ms: int | None = None
    service: Service | None = None


@dataclass(frozen=True, slots=True)
class Observation:
    nodes: tuple[Node, ...]
    runs: Mapping[str, RunReport]
    """Every run that was started and not yet forgotten, by id."""
    watching_since_ms: int
    """The engine has watched its nodes without a break since then."""
    watched_until_ms: int | None = None
    """When its previous watch ended, if it ended in good order."""


@dataclass(frozen=True, slots=True)
class LogSource:
    workload_id: str
    run_id: str
    rank: int
    unix_user: str
    node: str = ""


@dataclass(frozen=True, slots=True)
class LogPiece:
    offset: int
    """Where `data` begins: later than asked for when the log's oldest part was dropped."""
    data: bytes


class Engine(Protocol):
    """Every action can safely be repeated. Any call may raise `Unavailable`.

    `read_log` and `check_user` may be called from any thread; the rest from one thread at a time.
    """

    @property
    def info(self) -> EngineInfo: ...

    def watch(self, wake: Callable[[], None]) -> None:
        """Call `wake`, from any thread, whenever `observe` may have news."""

    def observe(self) -> Observation: ...

    def start(self, launch: Launch) -> None:
        """Start the run, unless its id is already known. Every later observation holds it.

        A run that cannot start (no such user, folder or program) is reported as ended, with its problem.
        """

    def stop(self, run_id: str, deadline_ms: int) -> None:
        """Drain a replica, send SIGTERM, and kill what is left after its grace or at the deadline.

        Repeating it sends no second SIGTERM, and can only bring the deadline forward.
        """

    def forget(self, run_id: str) -> None:
        """Drop an ended run from observations. Its logs and checkpoints stay."""

    def check_user(self, unix_user: str) -> None:
        """Raise `InvalidInput`, with the reason, if work may not run as this Unix user."""

    def read_log(self, source: LogSource, offset: int, limit: int) -> LogPiece:
        """At most `limit` bytes. A log that does not exist yet is empty."""

    def close(self) -> None:
        """Let go of the engine. Work goes on."""
