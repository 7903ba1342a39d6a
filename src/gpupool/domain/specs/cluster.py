"""A cluster that gpupool builds: its machines, storage and users."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.clouds.aws import Aws
from gpupool.domain.specs.clouds.azure import Azure
from gpupool.domain.specs.clouds.common import DECLARED, MAX_NODES, CloudSettings
from gpupool.domain.specs.clouds.digitalocean import DigitalOcean
from gpupool.domain.specs.clouds.gcp import Gcp
from gpupool.domain.specs.clouds.nebius import Nebius
from gpupool.domain.specs.clouds.oci import Oci
from gpupool.domain.specs.cluster_parts import (
    HEAD_NFS,
    Account,
    Address,
    Autoscale,
    Host,
    Hosts,
    Login,
    Storage,
    Tls,
    UnixName,
)
from gpupool.domain.specs.fields import DurationMs, Instant, Label, OneOrMany, Section, Version, lower_case
from gpupool.domain.specs.pool import Currency, Money
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS

CLOUDS = ("aws", "azure", "digitalocean", "gcp", "nebius", "oci")
MAX_NODES_ON_HEAD_NFS = 32

Provider = Literal["onprem", "aws", "azure", "digitalocean", "gcp", "nebius", "oci"]


def check_cluster_name(name: str) -> str:
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,29}[a-z0-9])?", name):
        raise ValueError(
            f"{name[:80]!r} cannot name a cluster's machines. Use at most 31 of a to z, digits and '-', "
            "and begin with a letter"
        )
    return name


class Terms(Section):
    """What a cloud does not tell of its reservation."""

    price_per_gpu_hour: Money | None = None
    currency: Currency = "USD"
    start: Instant | None = None
    end: Instant | None = None


class ClusterSpec(Section):
    kind: Literal["cluster"] = "cluster"
    version: Version = 1
    name: Annotated[str, AfterValidator(check_cluster_name)]
    provider: Annotated[Provider, BeforeValidator(lower_case)]
    reservation: Label | None = None
    commitment: Terms = Terms()
    nodes: Annotated[int, Field(ge=1, le=MAX_NODES)] | Annotated[tuple[Host, ...], Field(min_length=1)]
    spares: int = Field(0, ge=0, le=MAX_NODES)
    adopt: Annotated[tuple[Label, ...], OneOrMany] = ()
    storage: Storage
    users: dict[UnixName, Account] = Field(default_factory=dict)
    pool: Label | None = None
    ssh: Login = Login()
    tls: Tls = Tls()
    autoscale: Autoscale | None = None
    join_timeout_ms: DurationMs = Field(HOUR_MS, alias="join_timeout", ge=MINUTE_MS, le=DAY_MS)
    maintenance_lead_ms: DurationMs = Field(DAY_MS, alias="maintenance_lead")
    onprem: Hosts | None = None
    aws: Aws | None = None
    azure: Azure | None = None
    digitalocean: DigitalOcean | None = None
    gcp: Gcp | None = None
    nebius: Nebius | None = None
    oci: Oci | None = None

    @property
    def cloud(self) -> CloudSettings | None:
        return None if self.provider == "onprem" else getattr(self, self.provider)

    @property
    def hosts(self) -> tuple[Host, ...]:
        return self.nodes if isinstance(self.nodes, tuple) else ()

    @property
    def head(self) -> Host | None:
        return (self.onprem and self.onprem.head) or next(iter(self.hosts), None)

    @property
    def has_backup(self) -> bool:
        return self.cloud.backup if self.cloud else bool(self.onprem and self.onprem.backup)

    @property
    def size(self) -> int:
        """Its GPU nodes, spares included."""
        return len(self.nodes) if isinstance(self.nodes, tuple) else self.nodes + self.spares

    @field_validator("nodes", mode="before")
    @classmethod
    def _expand_ranges(cls, written: object) -> object:
        if isinstance(written, str) and not re.fullmatch(r"\s*[-+]?[0-9]+(\.[0-9])?\s*", written):
            written = [written]
        if not isinstance(written, list):
            return written
        hosts: list[object] = []
        for one in written:
            hosts += _expanded(one) if isinstance(one, str) else [one]
            if len(hosts) > MAX_NODES:
                raise ValueError(f"a cluster has at most {MAX_NODES:,} nodes")
        return hosts

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        for other in ("onprem", *CLOUDS):
            if other != self.provider and getattr(self, other) is not None:
                raise InvalidInput(f"the provider is {self.provider}, so leave `{other}` out", (other,))
        self._check_onprem() if self.provider == "onprem" else self._check_cloud()
        if self.storage.source == HEAD_NFS and self.has_backup:
            raise InvalidInput("a backup controller needs storage that outlives the head", ("storage",))
        most = max(self.size, self.autoscale.max_nodes if self.autoscale else 0)
        if most > (limit := MAX_NODES_ON_HEAD_NFS if self.storage.source == HEAD_NFS else MAX_NODES):
            on = f" on `{HEAD_NFS}`. Name a file server under `source`" if limit < MAX_NODES else ""
            raise InvalidInput(f"a cluster has at most {limit:,} nodes{on}", ("storage" if on else "nodes",))
        uids = [one.uid for one in self.users.values() if one.uid]
        if twice := next((uid for uid in uids if uids.count(uid) > 1), None):
            raise InvalidInput(f"two users have uid {twice}", ("users",))
        return self

    def _check_onprem(self) -> None:
        if not self.hosts:
            raise InvalidInput("on-premises, `nodes` is a list of hosts, like [gpu1, gpu2]", ("nodes",))
        for key in ("reservation", "commitment", "adopt", "autoscale"):
            if getattr(self, key) != type(self).model_fields[key].default:
                raise InvalidInput(f"`{key}` is for a cloud. Leave it out", (key,))
        if self.spares >= len(self.hosts):
            raise InvalidInput("spares are among the listed hosts, so list more hosts than that", ("spares",))
        seen: set[Address] = set()
        for host in self.hosts:
            if host.address in seen:
                raise InvalidInput(f"{host.address} is listed twice", ("nodes",))
            seen.add(host.address)
        backup, head = self.onprem and self.onprem.backup, self.head
        if backup and head and backup.address == head.address:
            raise InvalidInput("the backup must be another host than the head", ("onprem", "backup"))

    def _check_cloud(self) -> None:
        if self.hosts:
            raise InvalidInput(
                "in a cloud, `nodes` is a number. List running machines in `adopt`", ("nodes",)
            )
        for key in ("reservation", self.provider):
            if getattr(self, key) is None:
                raise InvalidInput(f"`{key}` is missing. See docs/clouds/{self.provider}.md", ("provider",))
        if len(set(self.adopt)) < len(self.adopt):
            raise InvalidInput("a machine is listed twice", ("adopt",))
        if len(self.adopt) > self.size:
            raise InvalidInput("adopted machines count among `nodes`, so raise that", ("adopt",))
        if self.autoscale and self.autoscale.max_nodes < self.size:
            cause = f"`max_nodes` includes the {self.size} that it always has, so raise it"
            raise InvalidInput(cause, ("autoscale", "max_nodes"))
        if self.oci and self.reservation == DECLARED and self.autoscale and self.autoscale.on_demand:
            cause = "OCI cannot tell on-demand nodes from those of a pool of hosts. Leave `on_demand` out"
            raise InvalidInput(cause, ("autoscale", "on_demand"))


def _expanded(host: str) -> list[str]:
    """`gpu[01-16]`, as Slurm writes it."""
    if not (parts := re.fullmatch(r"([^\[]*)\[([0-9]{1,6})-([0-9]{1,6})\]([^\[]*)", host)):
        return [host]
    before, first, last, after = parts.groups()
    if not 0 <= int(last) - int(first) < MAX_NODES:
        raise ValueError(f"a range goes upward, over at most {MAX_NODES:,} hosts, and {host[:80]} does not")
    return [f"{before}{number:0{len(first)}d}{after}" for number in range(int(first), int(last) + 1)]
