"""What an engine says of a run. A run has one task on each of its nodes."""

from dataclasses import dataclass

from gpupool.domain.node import Placement
from gpupool.domain.wire.routes import ReplicaAddress


@dataclass(frozen=True, slots=True)
class TaskReport:
    started_ms: int | None = None
    """When the command first started. None if it has not, or never did."""
    ended_ms: int | None = None
    """Set once no process of the task is left, so that its GPUs may be given away."""
    exit_code: int | None = None
    """The command's status, 128 + N after signal N; 126 or 127 if it could not be started.
    None while it runs, and if it was lost or stopped before it began."""
    exited_ms: int | None = None
    """When the command itself exited. Its children may have taken until `ended_ms`."""
    signalled_ms: int | None = None
    """When a stop reached the task, set only if the command had not already exited."""
    timed_out: bool = False
    lost: bool = False
    """The task ended without a result: its runner was killed, or its node failed or rebooted."""
    checkpoint_ms: int | None = None
    ready: bool = False
    """A replica that answers its readiness probe and is not draining."""
    startup_ms: int | None = None
    """How long a replica's command took to become ready, the first time that it did."""
    crashes: int = 0
    """How often a replica's command was restarted in place."""
    problem: str = ""
    """Why the command could not start, or why a replica last crashed."""


@dataclass(frozen=True, slots=True)
class Wait:
    """Why a launch is still in the cluster's queue."""

    reason: str
    needs_only_room: bool | None
    """None until the cluster has judged it."""
    barred: frozenset[str] = frozenset()
    """Nodes where the cluster would not start it."""
    is_vetted: bool = True
    """The cluster has held it against every limit, which it does only at the head of its queue."""


@dataclass(frozen=True, slots=True)
class RunReport:
    tasks: tuple[TaskReport, ...]
    """One for each placement, by node rank."""
    address: ReplicaAddress | None = None
    """A replica's address, once its runner has one."""

    # The rest comes only from a cluster, which chooses places itself.
    engine_id: str | None = None
    wait: Wait | None = None
    placements: tuple[Placement, ...] | None = None
    is_vacated: bool = False
    """The cluster has taken its GPUs back, whether or not its result is known yet."""
    was_cancelled: bool = False
    """By a person, with the cluster's own commands."""

    @property
    def ended(self) -> bool:
        return all(task.ended_ms is not None for task in self.tasks)
