"""What the control plane tells a gateway."""

from dataclasses import dataclass

DEFAULT_MAX_CONCURRENCY = 1024


@dataclass(frozen=True, slots=True)
class ReplicaAddress:
    host: str
    port: int
    """Where the replica's own server listens: its `PORT`."""
    lifeline_port: int | None
    """Where its runner tells gateways whether `port` may be used. A pod has none, and is probed instead."""
    ready_path: str | None = None
    """For that probe."""


@dataclass(frozen=True, slots=True)
class ReplicaRoute:
    run_id: str
    address: ReplicaAddress
    secret: str
    """Shared with the runner, so that each end of a lifeline can prove who it is."""


@dataclass(frozen=True, slots=True)
class EndpointRoute:
    id: str
    name: str
    project: str
    models: tuple[str, ...]
    replicas: tuple[ReplicaRoute, ...]
    max_queue: int
    """How many requests may wait while no replica has room."""
    queue_timeout_ms: int
    max_concurrency: int = DEFAULT_MAX_CONCURRENCY
    """How many requests one replica is given at once."""
    target_concurrency: int = DEFAULT_MAX_CONCURRENCY
    """A replica that has so many is given none of low priority."""


@dataclass(frozen=True, slots=True)
class KeyRoute:
    """An inference key. It names its endpoint, so it outlives a stop and a new `apply`."""

    id: str
    digest: str
    project: str
    endpoint: str | None
    """None opens every endpoint of the project."""
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    is_low_priority: bool = False


@dataclass(frozen=True, slots=True)
class Routes:
    endpoints: tuple[EndpointRoute, ...] = ()
    """Oldest first."""
    keys: tuple[KeyRoute, ...] = ()
    gateways: int = 1
    """How many share the traffic. Each keeps to its share of a key's rates and a replica's concurrency."""
