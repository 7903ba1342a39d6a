"""The one contract between the control loop and whatever runs the work."""

import socket
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

from gpupool.domain.clusters.finding import Finding
from gpupool.domain.clusters.foreign_job import ForeignJob
from gpupool.domain.clusters.history import History
from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.container import Container
from gpupool.domain.node import Node, Placement
from gpupool.domain.priority import Priority
from gpupool.domain.report import RunReport
from gpupool.domain.specs.kubernetes import Kubernetes
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.wire.visit import Wanted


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
    secret: str = field(repr=False)
    keeps_room: bool = False
    """A command that cannot start then counts as a crash, so that nothing else gets its GPUs meanwhile."""


@dataclass(frozen=True, slots=True)
class Wish:
    """What a cluster is to find room for. Amounts are for each node, and None is the GPUs' share."""

    project: str
    priority: Priority
    nodes: int
    gpus: int
    gpu_type: str | None = None
    millicpus: int | None = None
    memory_mib: int | None = None
    holds: str | None = None
    """A guarantee. The launch then has no command: it holds one block, for later launches to run in."""
    pinned: tuple[str, ...] = ()
    is_test: bool = False
    """An acceptance test of its pinned nodes. It has no project, and its hours are nobody's use."""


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
    """One task each, by node rank. Empty with a `wish`."""
    restarts: int
    grace_ms: int
    time_limit_ms: int | None = None
    service: Service | None = None
    wish: Wish | None = None
    holder_id: str | None = None
    """On a cluster, a launch has either a wish or the holder that it runs in."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Variables that win over `env`. No file, command line or record of the engine's may show them."""
    container: Container | None = None
    uploads_id: str | None = None
    """Its tasks get a folder for uploads, which all launches with this id share where they can."""
    submitted_ms: int | None = None
    """Of a job. Where a cluster lost the news of its success, a later launch with this only repeats it."""


@dataclass(frozen=True, slots=True)
class Observation:
    nodes: tuple[Node, ...]
    runs: Mapping[str, RunReport]
    """Every run that was started and not yet forgotten, by id."""
    watching_since_ms: int
    """The engine has watched its nodes without a break since then."""
    watched_until_ms: int | None = None
    """When its previous watch ended, if it ended in good order."""
    foreign: Mapping[str, ForeignJob] = field(default_factory=dict)
    """A job that has not changed is the same object as before."""
    silent_nodes: frozenset[str] = frozenset()
    """Their agents have stopped speaking."""
    warnings: tuple[str, ...] = ()
    obeyed: Mapping[str, "OrderKind"] = field(default_factory=dict)
    """The pool's orders that the cluster shows to be in force. `nodes` are as they would be without them."""
    lost_nodes: frozenset[str] = frozenset()
    """The cluster has given them up by itself, since they did not answer."""
    rebooting_nodes: frozenset[str] = frozenset()
    """The cluster reboots them or has powered them down, on purpose."""
    soperators_nodes: frozenset[str] | None = None
    """Those that Soperator has taken out of service. None if it does not run the cluster."""


OrderKind = Literal["drain", "down", "keep"]


@dataclass(frozen=True, slots=True)
class NodeOrder:
    """`drain` lets work finish. `down` ends it, and has others' jobs requeued. With `keep`, running work goes
    on, and only what is pinned to the node enters it.
    """

    node: str
    kind: OrderKind
    reason: str
    crashed_since_ms: int | None = None
    """Others' jobs that have failed on the node since then are requeued too."""


@dataclass(frozen=True, slots=True)
class Pin:
    """A waiting launch or foreign job must be the next to start on these nodes."""

    id: str
    nodes: tuple[str, ...]
    """With none it only goes to the head of the queue, where the cluster vets it."""
    is_clear: bool
    """Its victims have gone. Until then nothing else may enter the nodes."""
    expires_ms: int


@dataclass(frozen=True, slots=True)
class Charter:
    """What a cluster's accounts, priorities and limits follow from."""

    spec: PoolSpec
    submitters: frozenset[tuple[str, str]]
    """The project and Unix user of all live work."""


@dataclass(frozen=True, slots=True)
class Arrangement:
    """All that the pool wants of an orchestrator's nodes. Its earlier orders are undone."""

    guarantees: Mapping[str, str]
    """By node: the guarantee that has it, or is about to."""
    cordons: Mapping[str, str]
    """By node: why it is to take no more work."""
    victims: frozenset[str]
    """Foreign jobs that have to leave."""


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


class Cluster(Protocol):
    """The further duties of an engine that has a queue, users and accounting of its own.

    The loop's thread calls the first four. Any thread may call the rest, which can be slow.
    """

    def steward(self, stewardship: Stewardship) -> None:
        """Holds from the next observation on."""

    def order(self, orders: Sequence[NodeOrder]) -> None:
        """All that there should be. The pool's earlier ones are undone, and never anyone else's."""

    def pin(self, pins: Sequence[Pin]) -> None:
        """All that there should be. Earlier ones are undone."""

    def evict(self, jobs: Collection[ForeignJob]) -> None:
        """Requeue these runs of theirs, or end those that cannot be."""

    def partitions(self) -> Mapping[str, tuple[str, ...]]:
        """With their GPU nodes, as last observed."""

    def answers(self, node: str) -> bool:
        """Whether the cluster's own daemon on the node can be reached, within two seconds."""

    def agents_heard_ms(self) -> Mapping[str, int]:
        """When each node's agent last delivered its logs, or said that it had none. Some never have."""

    def inspect(self) -> list[Finding]: ...

    def check_names(self, spec: PoolSpec) -> None:
        """Raise `InvalidInput` if the cluster could not tell two of its names apart."""

    def changes_for(self, charter: Charter | None) -> list[str]:
        """What `keep_to` would do, in words."""

    def keep_to(self, charter: Charter | None) -> tuple[list[str], list[str]]:
        """What was changed, and what could not be. None removes all that the pool has made."""

    def why_unaccounted(self) -> str | None:
        """What keeps the cluster from recording who has GPUs, with the cure."""

    def history_begins_ms(self) -> int | None: ...

    def history(self, start_ms: int, end_ms: int, unended: Collection[tuple[str, int]]) -> History:
        """Also of the jobs whose end is not on record yet, each given by its id and time of submission."""

    def take_late_news_ms(self) -> int | None:
        """The earliest time of which more has become known since the last call."""


@runtime_checkable
class Orchestrator(Protocol):
    """The further duties of an engine on which the policy places the pool's work, and others run theirs."""

    def configure(self, section: Kubernetes) -> None:
        """Holds from the next observation on."""

    def arrange(self, arrangement: Arrangement) -> None: ...

    def has_traces(self) -> bool:
        """Whether any pod or taint of the pool's is left."""


class Engine(Protocol):
    """Every action can safely be repeated. Any call may raise `Unavailable`.

    `read_log`, `visit` and `check_user` may be called from any thread; the rest from one thread at a time.
    """

    @property
    def info(self) -> EngineInfo: ...

    @property
    def cluster(self) -> Cluster | None:
        """None if the policy places all of the pool's work."""

    def watch(self, wake: Callable[[], None]) -> None:
        """Call `wake`, from any thread, whenever `observe` may have news."""

    def observe(self) -> Observation: ...

    def start(self, launch: Launch) -> None:
        """Start the run, unless its id is already known. Repeat it until an observation holds the run.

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

    def visit(self, task: LogSource, wanted: Wanted) -> socket.socket:
        """A stream of `domain.wire.frames`, after the request. Closing it hangs up.

        The command has the task's user, GPUs, variables, folder and container, and ends with the task.
        """

    def close(self) -> None:
        """Let go of the engine. Work goes on."""
