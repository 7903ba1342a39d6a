"""The one contract between a cluster and the cloud that its machines are in.

A driver is made for one cluster, and keeps no state that matters: all that it makes bears the cluster's tag
or name. Every call blocks until the cloud has decided, is safe from any thread, and can be repeated after a
crash. It raises only these, each with the cause and the fix:

    Unauthenticated   credentials are missing, or refused
    Forbidden         they lack a permission
    InvalidInput      a setting is wrong
    NotFound          there is no such reservation
    Conflict          it is in use, or in the wrong state for now
    Unavailable       throttled, unreachable, or the outcome is unknown: repeat the same call
    NoCapacity        nothing was launched or started, and there may be room later
    PoolError         it failed for certain
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from gpupool.domain.errors import Conflict

CLUSTER_TAG = "gpupool-cluster"
NODE_TAG = "gpupool-node"
LAUNCH_TAG = "gpupool-launch"
MAX_USER_DATA_BYTES = 16_000

MachineState = Literal["starting", "running", "stopping", "stopped", "repairing", "deleting"]


class NoCapacity(Conflict):
    exit_status = 1


@dataclass(frozen=True, slots=True)
class Reservation:
    id: str
    region: str
    """The zone, where it has one."""
    shape: str
    gpu_type: str
    """As in a pool's policy, such as `h100`."""
    node_gpus: int
    nodes: int
    free_nodes: int | None
    """None if the cloud does not know."""
    start_ms: int | None = None
    end_ms: int | None = None
    ends_machines_ms: int | None = None
    """When the cloud begins to take the machines away, if it does."""
    hindrance: str = ""
    """Why nothing can be launched into it now, as before its start."""
    is_declared: bool = False
    """The count is the spec's own, and the cloud does not enforce it."""


@dataclass(frozen=True, slots=True)
class Launch:
    node: str
    key: str
    """A UUID. It is the same only when the outcome of the last try is unknown."""
    user_data: str
    """A cloud-config, as plain text."""
    reservation: Reservation
    """Also says where a controller or an on-demand node goes."""
    kind: Literal["reserved", "on-demand", "controller"] = "reserved"


@dataclass(frozen=True, slots=True)
class Machine:
    id: str
    state: MachineState
    node: str = ""
    """From its tags, like `launch_key`. Empty if gpupool did not make it for this cluster."""
    launch_key: str = ""
    address: str = ""
    """The private one. Empty until it has one, like the next."""
    public_address: str = ""
    reservation: str | None = None
    """The one that the cloud says it uses. For declared capacity, that id if its shape is the contract's."""
    host: str = ""
    """The physical one, where the cloud tells."""
    switches: tuple[str, ...] = ()
    """Its place in the GPU fabric, from the top down."""


@dataclass(frozen=True, slots=True)
class Complaint:
    key: str
    """A UUID, the same when it is repeated."""
    rule: str
    """The health rule, such as `xid-79`. Empty if an admin asked."""
    why: str
    gpu_uuids: tuple[str, ...] = ()
    guest_host: str = ""
    """The physical host's name, as a hypervisor gave it to the guest."""


@dataclass(frozen=True, slots=True)
class Maintenance:
    machine: str
    why: str
    due_ms: int
    """From when the cloud may act by itself."""


class Cloud(Protocol):
    def check(self) -> None:
        """The credentials, and what the settings name. It changes nothing."""

    def reservations(self) -> list[Reservation]:
        """All that have GPUs and have not ended."""

    def reservation(self, id: str) -> Reservation: ...

    def prepare(self, reservation: Reservation) -> None:
        """Makes what the machines share, such as the GPU fabric, unless it is there."""

    def shared_parts(self, reservation: Reservation) -> list[str]:
        """What `prepare` makes, in words, for the plan."""

    def fabric_commands(self, reservation: Reservation, ordinal: int) -> list[str]:
        """Shell lines that a GPU node needs at its first boot. `ordinal` is its own, from 1."""

    def launch(self, launch: Launch) -> Machine:
        """One key gives one machine at most. A `reserved` one is in the reservation, or is deleted again."""

    def machines(self) -> list[Machine]:
        """Those with the cluster's tag, until they are gone."""

    def machine(self, id: str) -> Machine | None:
        """Anyone's. None once it is gone."""

    def reboot(self, id: str) -> None:
        """Also of one that hangs. It may be left `stopped`, for want of capacity."""

    def withdraw(self, id: str, complaint: Complaint) -> str:
        """Reports the host, gets the machine off it, and says what was done.

        The machine is then gone or `deleting`, and another is launched; or `stopped`, and is to be started;
        or the cloud is moving it. Neither a machine that is gone nor a refused report is a failure.
        """

    def start(self, id: str) -> None: ...

    def maintenance(self, ids: Sequence[str]) -> list[Maintenance]:
        """What is planned for these machines."""

    def maintain(self, id: str) -> str:
        """Gets an empty machine's maintenance over with now. It leaves the machine as `withdraw` does."""

    def delete(self, id: str) -> None:
        """With its disks and addresses. It refuses a machine without the cluster's tag."""

    def clean_up(self) -> list[str]:
        """Once the machines are gone, removes all else that it made, and names it."""

    def head_environment(self) -> Mapping[str, str]:
        """Variables that give the head its credentials, in a cloud where a machine can have no identity."""


def tags(cluster: str, launch: Launch) -> dict[str, str]:
    # A value begins with a letter, which every cloud takes.
    return {CLUSTER_TAG: cluster, NODE_TAG: launch.node, LAUNCH_TAG: f"k{launch.key}"}


def owner_of(cluster: str, found: Mapping[str, str]) -> tuple[str, str]:
    """The node and the launch's key that `tags` wrote, or two empty strings."""
    if found.get(CLUSTER_TAG) != cluster:
        return "", ""
    return found.get(NODE_TAG, ""), found.get(LAUNCH_TAG, "").removeprefix("k")
