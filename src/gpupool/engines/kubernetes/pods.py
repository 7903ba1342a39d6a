"""What the engine reads from a pod, whoever made it."""

from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import msgspec
from lightkube.models import core_v1
from lightkube.utils.quantity import parse_quantity

from gpupool.engines.kubernetes import marks

MIB = 1 << 20
LONGEST_DELETION_MS = 60_000
"""A kubelet keeps to the grace of a pod's first deletion, whatever follows. So that a stop can still be
hurried, a job with more time than this is first only asked to stop."""


class Room(NamedTuple):
    gpus: int = 0
    millicpus: int = 0
    memory_mib: int = 0


class Task(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which task a pod is, with all that a later engine needs of its launch."""

    run_id: str
    workload_id: str
    rank: int
    size: int
    node: str
    accepted_ms: int
    port: int | None = None
    ready_path: str | None = None
    keeps_room: bool = False
    has_secret: bool = False
    can_be_asked: bool = False
    """To stop."""
    workdir: str | None = None


class Verdict(msgspec.Struct, frozen=True):
    problem: str
    exit_code: int | None
    """None for a loss, which is not the work's fault."""
    at_ms: int


class Pod(NamedTuple):
    namespace: str
    name: str
    uid: str
    version: int
    labels: dict[str, str]
    annotations: dict[str, str]
    created_ms: int
    node: str | None
    """Once it is bound."""
    room: Room
    status: core_v1.PodStatus
    is_held: bool
    """It has the pool's finalizer."""
    deleted_ms: int | None
    deadline_ms: int | None
    grace_s: int

    @property
    def is_over(self) -> bool:
        """The scheduler no longer counts it."""
        return self.status.phase in ("Succeeded", "Failed") or (self.deleted_ms is not None and not self.node)

    @property
    def bound_ms(self) -> int:
        """Of one that has a node. One that was made with its node has had it from the start."""
        bound = self.condition("PodScheduled")
        return time_ms(bound.lastTransitionTime if bound else None) or self.created_ms

    @property
    def container(self) -> core_v1.ContainerStatus | None:
        return next((one for one in self.status.containerStatuses or () if one.name == marks.CONTAINER), None)

    @property
    def state(self) -> core_v1.ContainerState:
        return (self.container and self.container.state) or core_v1.ContainerState()

    @property
    def last_exit(self) -> core_v1.ContainerStateTerminated | None:
        """Of a container that is restarted in place."""
        return self.container.lastState.terminated if self.container and self.container.lastState else None

    @property
    def verdict(self) -> Verdict | None:
        written = self.annotations.get(marks.VERDICT)
        return msgspec.json.decode(written, type=Verdict) if written else None

    def condition(self, kind: str) -> core_v1.PodCondition | None:
        return next((one for one in self.status.conditions or () if one.type == kind), None)


def read_pod(pod: core_v1.Pod) -> Pod:
    meta, spec = pod.metadata, pod.spec
    assert meta is not None
    assert spec is not None
    deadline_ms = time_ms(meta.deletionTimestamp)
    return Pod(
        namespace=meta.namespace or "",
        name=meta.name or "",
        uid=meta.uid or "",
        version=int(meta.resourceVersion or 0),
        labels=meta.labels or {},
        annotations=meta.annotations or {},
        created_ms=time_ms(meta.creationTimestamp) or 0,
        node=spec.nodeName,
        room=_room_of(spec),
        status=pod.status or core_v1.PodStatus(),
        is_held=marks.FINALIZER in (meta.finalizers or ()),
        deleted_ms=deadline_ms and deadline_ms - 1000 * (meta.deletionGracePeriodSeconds or 0),
        deadline_ms=deadline_ms,
        grace_s=spec.terminationGracePeriodSeconds or 0,
    )


def time_ms(instant: datetime | None) -> int | None:
    """Kubernetes cuts times to whole seconds, and gives the epoch for a container that never started."""
    if instant is None:
        return None
    return max(int(instant.timestamp()), 0) * 1000 or None


def room_in(amounts: dict[str, str] | None) -> Room:
    amounts = amounts or {}
    gpus, cpus, memory = (_thousandths(amounts.get(name, "0")) for name in (marks.GPU, "cpu", "memory"))
    return Room(gpus // 1000, cpus, -(-memory // (1000 * MIB)))


@lru_cache(maxsize=4096)
def _thousandths(quantity: str) -> int:
    # Any tenant can write an amount that is too large to parse. It fits no node.
    try:
        return int((parse_quantity(quantity) or 0) * 1000)
    except (ValueError, ArithmeticError):
        return 0


def _room_of(spec: core_v1.PodSpec) -> Room:
    """As the scheduler counts it: init containers run one by one, except those that stay as sidecars."""

    def asked(container: core_v1.Container) -> Room:
        return room_in(container.resources.requests if container.resources else None)

    first = spec.initContainers or []
    lasting = [*spec.containers, *(one for one in first if one.restartPolicy == "Always")]
    together = map(sum, zip(*map(asked, lasting), strict=True))
    return Room(*map(max, zip(together, Room(), *map(asked, first), strict=True)))
