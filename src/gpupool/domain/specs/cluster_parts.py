"""The sections of a cluster's spec. Their values end up in system files, so each has a narrow form."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from gpupool.domain.specs.clouds.common import MAX_NODES
from gpupool.domain.specs.clouds.forms import written_like
from gpupool.domain.specs.fields import DurationMs, Label, OneOrMany, Section, UserName
from gpupool.domain.specs.pool import Money
from gpupool.domain.units import MINUTE_MS

HEAD_NFS = "head-nfs"
NODE_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}"
UNIX_NAME = r"[a-z_][a-z0-9_.-]{0,31}"
_SYSTEM_FOLDERS = {
    "bin",
    "boot",
    "dev",
    "etc",
    "lib",
    "proc",
    "root",
    "run",
    "sbin",
    "sys",
    "tmp",
    "usr",
    "var",
}


def _check_key(key: str) -> str:
    if not re.fullmatch(
        r"(ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/=]{20,8000}( [^\x00-\x1f]{0,200})?", key.strip()
    ):
        # It may be a private one, so it is not repeated.
        raise ValueError("expected the line of a public key, like `ssh-ed25519 AAAA...` in id_ed25519.pub")
    return key.strip()


def _check_mount(path: str) -> str:
    path = path.rstrip("/")
    if not re.fullmatch(r"(/[A-Za-z0-9_][A-Za-z0-9._-]*)+", path):
        raise ValueError("expected an absolute path of letters, digits, '.', '_' and '-', like /shared")
    if path.split("/")[1] in _SYSTEM_FOLDERS or path == "/opt":
        raise ValueError(f"{path} is the system's own. Choose another, like /shared")
    return path


Address = Annotated[
    str,
    written_like(
        r"[A-Za-z0-9_][A-Za-z0-9._-]{0,252}", "a host's name or IPv4 address. User and port go under `ssh`"
    ),
]
UnixName = Annotated[str, written_like(UNIX_NAME, "a Unix user's name, in lower case")]
_NodeName = Annotated[str, written_like(NODE_NAME, "a name of letters, digits, '_' and '-'")]
_Switches = Annotated[
    str, written_like(r"[\w.-]{1,63}(/[\w.-]{1,63}){0,4}", "switches from the top, like spine1/leaf3")
]
_MountWord = Annotated[str, written_like(r"[A-Za-z0-9_.,:=@/+-]{1,500}", "one word, as in /etc/fstab")]


class Host(Section):
    address: Address
    name: _NodeName | None = None
    """Default: its own host name."""
    cluster_address: (
        Annotated[str, written_like(r"[0-9]{1,3}(\.[0-9]{1,3}){3}", "an IPv4 address")] | None
    ) = None
    """Default: the one on which it takes the SSH connection."""
    switch: _Switches | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_word(cls, written: object) -> object:
        return {"address": written} if isinstance(written, str) else written


class Hosts(Section):
    head: Host | None = None
    """Default: the first node."""
    backup: Host | None = None


class Login(Section):
    """What is left out is as in the operator's own SSH configuration."""

    user: UserName | None = None
    port: int | None = Field(None, ge=1, le=65535)
    key: Label | None = None
    known_hosts: Label | None = None


class Storage(Section):
    mount: Annotated[str, AfterValidator(_check_mount)] = "/shared"
    source: _MountWord | None = None
    """None if every machine has it mounted already."""
    type: _MountWord = "nfs"
    options: _MountWord = "defaults"

    @model_validator(mode="before")
    @classmethod
    def _one_word(cls, written: object) -> object:
        return {"source": written} if isinstance(written, str) else written

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (
            self.type.startswith("nfs")
            and self.source not in (None, HEAD_NFS)
            and ":/" not in str(self.source)
        ):
            raise ValueError(f"an NFS `source` is SERVER:/export, or `{HEAD_NFS}`")
        return self


class Account(Section):
    ssh_keys: Annotated[tuple[Annotated[str, AfterValidator(_check_key)], ...], OneOrMany] = ()
    uid: int | None = Field(None, ge=1000, lt=2**31)


class Tls(Section):
    names: Annotated[tuple[Address, ...], OneOrMany] = ()
    """By which clients also know the controllers."""
    certificate: Label | None = None
    key: Label | None = None

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if self.key and not self.certificate:
            raise ValueError("`key` needs `certificate`")
        return self


class OnDemand(Section):
    max_nodes: int = Field(ge=1, le=MAX_NODES)
    price_per_node_hour: Money = Field(gt=0)
    monthly_budget: Money


class Autoscale(Section):
    max_nodes: int = Field(ge=1, le=MAX_NODES)
    grow_after_ms: DurationMs = Field(2 * MINUTE_MS, alias="grow_after")
    shrink_after_ms: DurationMs = Field(15 * MINUTE_MS, alias="shrink_after")
    on_demand: OnDemand | None = None
