"""What an operator asks the keeper for. They may differ in version, so fields are only added."""

import hashlib
from typing import Any, Literal

from msgspec import Struct

from gpupool.cluster.messages import Release
from gpupool.domain.health.rule import Urgency
from gpupool.domain.views.clusters import ClusterStatus

Role = Literal["head", "backup", "worker"]
Origin = Literal["host", "adopted", "reserved", "on-demand", "controller"]


class Seat(Struct, frozen=True, kw_only=True):
    """A machine that the operator has logged in to."""

    name: str
    role: Role = "worker"
    has_gpus: bool = True
    origin: Origin = "host"
    listed_as: str = ""
    """Its address or id in the spec."""
    machine_id: str = ""
    address: str = ""
    public_address: str = ""
    hostname: str = ""
    switches: tuple[str, ...] = ()
    secret_digest: str = ""
    """Of the secret with which it has joined, if its service runs."""
    is_reached: bool = True
    """A member that is down keeps its place."""
    is_lasting: bool = True
    """It counts among the spec's `nodes`."""


class Wish(Struct, frozen=True, kw_only=True):
    spec: dict[str, Any]
    policy: dict[str, Any] | None = None
    seats: tuple[Seat, ...] | None = None
    """None leaves those that there are."""
    uids: dict[str, int] = {}
    """Of the users that its hosts have already."""
    certificate: str = ""
    """The site's own, with its key."""
    environment: dict[str, str] | None = None
    """With the head's credentials, in a cloud that needs them. None leaves those that it has."""
    may_remove: bool = False
    remove: tuple[str, ...] = ()
    when: Urgency = "when-idle"
    dry_run: bool = False


class Verdict(Struct, frozen=True):
    changes: list[str]
    uninvited: dict[str, str]
    """The names of the seats that have yet to join, by how they are listed."""
    launches: int = 0
    """Into the reservation."""
    leaving: tuple[str, ...] = ()


class Founding(Struct, frozen=True):
    wish: Wish
    release: Release
    admin_key: str = ""


class Access(Struct, frozen=True):
    token: str
    authority: str
    """The certificate that has signed the controllers' own. Empty if the site has given them one."""


def gist(status: ClusterStatus) -> str:
    """It changes with whatever someone who follows the cluster is to be told."""
    machines = [(one.name, one.state, one.reason) for one in status.machines]
    return hashlib.sha256(repr((machines, status.is_settled, status.upgrade)).encode()).hexdigest()
