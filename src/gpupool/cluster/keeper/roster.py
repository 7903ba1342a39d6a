"""All that the keeper knows of its cluster. It is saved as JSON, and a later version only adds fields."""

from typing import Any, Literal

from msgspec import Struct

from gpupool.cluster.messages import Hardware, Release
from gpupool.cluster.wishes import Origin, Role
from gpupool.domain.health.rule import Urgency
from gpupool.providers.cloud import Complaint

Stage = Literal["launching", "present", "withdrawing", "returning", "failed"]
UpgradeStage = Literal["backing-up", "fetching", "controllers", "nodes", "done"]


class Credential(Struct, frozen=True):
    id: str
    line: str


class Member(Struct, kw_only=True):
    """A place in the cluster. Its name outlasts the machines that fill it."""

    name: str
    role: Role = "worker"
    has_gpus: bool = True
    origin: Origin
    listed_as: str = ""
    ordinal: int = 0
    is_extra: bool = False
    """Autoscaling added it, and may remove it."""
    release: Release

    stage: Stage = "present"
    since_ms: int = 0
    waiting_since_ms: int | None = None
    """For capacity."""
    note: str = ""
    retry_ms: int = 0
    failures: int = 0
    is_refused: bool = False
    """The cloud objects to its launch, which is tried again in case someone mends that."""
    launch_key: str = ""
    machine_id: str = ""
    host: str = ""
    faulty_host: str = ""

    address: str = ""
    public_address: str = ""
    hostname: str = ""
    switches: tuple[str, ...] = ()
    token: str = ""
    token_ends_ms: int = 0
    secret_digest: str = ""
    hardware: Hardware | None = None
    is_surveyed: bool = False
    """Otherwise `hardware` is its predecessor's."""
    agent: Credential | None = None
    gateway: Credential | None = None
    certificate: str = ""
    is_proven: bool = False
    """This machine has been in service."""

    request_key: str = ""
    """Of the last remedy that the pool asked for."""
    complaint: Complaint | None = None
    reboot: str = ""
    maintenance_ms: int | None = None
    maintenance_why: str = ""
    cleared: Urgency | None = None
    """How the pool was last asked to clear it, for maintenance or for good."""
    leaving: Urgency | None = None
    leaving_why: str = ""
    retired_ms: int | None = None
    """Since when it is empty, and no longer in Slurm."""
    idle_since_ms: int | None = None

    @property
    def is_controller(self) -> bool:
        return self.role != "worker"

    @property
    def is_made(self) -> bool:
        """By gpupool, which alone may delete it."""
        return self.origin in ("reserved", "on-demand", "controller")


class SlurmNode(Struct, frozen=True):
    name: str
    address: str
    hardware: Hardware
    switches: tuple[str, ...]


class Layout(Struct, frozen=True):
    """What Slurm is told. Each change restarts its daemons, so arrivals are gathered."""

    nodes: tuple[SlurmNode, ...] = ()
    backup: SlurmNode | None = None


class Upgrade(Struct, kw_only=True):
    target: Release
    stage: UpgradeStage = "backing-up"
    backup: str = ""
    fallback: str = ""
    """The backup whose database the target can open. Set only on the way back."""
    failure: str = ""
    excused: list[str] = []
    """Nodes that were failing before it began."""


class Roster(Struct, kw_only=True):
    id: str
    spec: dict[str, Any]
    policy: dict[str, Any] | None = None
    applied_policy: dict[str, Any] | None = None
    uids: dict[str, int] = {}
    """Never reused, since files keep them."""
    members: dict[str, Member] = {}
    layout: Layout = Layout()
    release: Release
    previous: Release | None = None
    previous_backup: str = ""
    releases: list[Release] = []
    """The latest last. A job that waits in Slurm names the code that it was submitted with."""
    upgrade: Upgrade | None = None
    munge_key: str = ""
    admin_key: str = ""
    """The public half of the operator's."""
    authority: str = ""
    site_certificate: str = ""
    environment: dict[str, str] = {}
    commitments: dict[str, dict[str, Any]] = {}
    saved_accounts: str = ""
    is_record_restored: bool = False
    """Until the machines' credentials have been held against it."""
    abandoned_keys: dict[str, int] = {}
    """Launches that may yet turn out to have made a machine, and when they were given up."""
    stale_tokens: list[str] = []
    spent: dict[str, int] = {}
    """Milliseconds of on-demand nodes, by month."""
    metered_ms: int = 0
    is_winding_down: bool = False

    @property
    def head(self) -> Member:
        return next(one for one in self.members.values() if one.role == "head")

    def forget_machine(self, member: Member) -> None:
        """Whatever it was given no longer opens anything."""
        self.stale_tokens += [one.id for one in (member.agent, member.gateway) if one and one.id]
        member.agent = member.gateway = None
        member.token = member.secret_digest = member.certificate = member.reboot = ""
        member.is_surveyed = member.is_proven = False
