"""What a runner is told. It arrives marshalled in a memfd, since it holds secrets.

The runner imports this module only for type checking: `typing` alone would double its start time.
"""

from collections.abc import Callable
from typing import NotRequired, TypedDict

Setting = Callable[[list[str], str | None], tuple[list[str], dict[str, str], str]]
"""From a command and its kind of terminal: the words, variables and folder that run it beside a task's."""


class DoorSpec(TypedDict):
    fd: int
    """Already listening."""
    key: str | None
    """Where anyone could connect, a visitor must be the task's user, and send this first."""


class ServiceSpec(TypedDict):
    ready_path: str | None
    ready_timeout_ms: int
    drain_timeout_ms: int
    secret: str
    keeps_room: bool


class ReplicaSpec(ServiceSpec):
    port: int
    lifeline_fd: int
    """Already listening, so that no other process can take the port first."""
    listens_everywhere: bool
    """Gateways are on other machines, so a server on loopback alone is not ready."""


class ContainerSpec(TypedDict):
    image: str
    mounts: list[tuple[str, str, bool]]
    """Source, target, and whether it is read-only."""
    allowed: list[tuple[str, bool]]
    """A folder, and whether only for reading."""
    workdir: str | None
    chosen_variables: list[str]
    runtime: str | None
    program: str | None
    may_use_docker: bool
    gpu_uuids: list[str] | None
    """Empty for virtual GPUs. None on Slurm, where the task has what its step has."""


class TaskSpec(TypedDict):
    command: list[str]
    workdir: str
    env: dict[str, str]
    log_path: str
    log_keep_bytes: int
    checkpoint_dir: str
    grace_ms: int
    time_limit_ms: int | None
    replica: ReplicaSpec | None
    spool_fd: int
    is_subreaper: bool
    """The parent set it before exec, which spares the runner loading ctypes."""
    container: NotRequired[ContainerSpec | None]
    door: NotRequired[DoorSpec | None]
    uploads_dir: NotRequired[str | None]
