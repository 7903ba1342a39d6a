"""A pool's `provider` section: how its machines are reset, rebooted and replaced."""

import re
from typing import Annotated, Literal, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.fields import (
    DurationMs,
    Label,
    OneOrMany,
    Section,
    Text,
    UserName,
    Variable,
    lower_case,
)
from gpupool.domain.units import HOUR_MS, MINUTE_MS

NODE = "{node}"
_HOST = r"[A-Za-z0-9_:][A-Za-z0-9._:-]*"


def _check_pattern(pattern: str) -> str:
    if re.search("[{}]", pattern.replace(NODE, "")):
        raise ValueError(f"the only thing that can stand in braces is {NODE}")
    return pattern


def _check_host(host: str) -> str:
    if not re.fullmatch(_HOST, host.replace(NODE, "n")) or host.count(":") == 1:
        raise ValueError("expected a host's name or address alone. `user` and `port` have keys of their own")
    return host


def _check_url(written: str) -> str:
    """No error repeats it, since it may hold a password."""
    url = (written if "://" in written else f"https://{written}").rstrip("/").removesuffix("/redfish/v1")
    if "@" in url:
        raise ValueError("leave the user and password out of it. Give `user` and `password_secret`")
    try:
        parts = urlsplit(url.replace(NODE, "n"))
        is_plain = parts.port != 0 and not (parts.path or parts.query or parts.fragment)
        if is_plain and parts.scheme in ("https", "http") and re.fullmatch(_HOST, parts.hostname or ""):
            return url
    except ValueError:
        pass
    raise ValueError(f"expected a BMC's address with no path, like https://{NODE}-bmc.example.com")


def _check_path(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"{path[:80]!r} is not an absolute path on the control plane's machine")
    return path


_Pattern = Annotated[Label, AfterValidator(_check_pattern)]
_Host = Annotated[_Pattern, AfterValidator(_check_host)]
_Url = Annotated[_Pattern, AfterValidator(_check_url)]
_Port = Annotated[int, Field(ge=1, le=65535)]
_Path = Annotated[Text, AfterValidator(_check_path)]
_Command = Annotated[Text, Field(min_length=1)]
_Way = Annotated[Literal["ssh", "redfish"], BeforeValidator(lower_case)]


class Ssh(Section):
    host: _Host = NODE
    port: _Port = 22
    user: UserName = "root"
    key_secret: Variable
    known_hosts: _Path = "/etc/ssh/ssh_known_hosts"


class SshChange(Section):
    host: _Host | None = None
    port: _Port | None = None
    user: UserName | None = None
    key_secret: Variable | None = None
    known_hosts: _Path | None = None


class Redfish(Section):
    url: _Url | None = None
    """Without one, only the nodes that name their own have a BMC."""
    user: Label
    password_secret: Variable
    system: _Pattern | None = None
    ca_file: _Path | None = None
    verify_tls: bool = True


class RedfishChange(Section):
    url: _Url | None = None
    user: Label | None = None
    password_secret: Variable | None = None
    system: _Pattern | None = None
    ca_file: _Path | None = None
    verify_tls: bool | None = None


class Replace(SshChange):
    """What it leaves out is as under `ssh`."""

    host: _Host
    command: _Command


class NodeException(Section):
    ssh: SshChange | None = None
    redfish: RedfishChange | None = None
    without: Annotated[tuple[_Way, ...], OneOrMany] = ()


_Settings = TypeVar("_Settings", Ssh, Redfish)


def _changed(settings: _Settings, change: Section | None, node: str) -> _Settings:
    values = settings.model_dump() | (change.model_dump(exclude_none=True) if change else {})
    for key in ("host", "url", "system"):
        if values.get(key):
            values[key] = values[key].replace(NODE, node)
    return settings.model_copy(update={key: values[key] for key in type(settings).model_fields})


class OnPrem(Section):
    ssh: Ssh | None = None
    redfish: Redfish | None = None
    reset_command: _Command | None = None
    reboot_command: _Command | None = None
    replace: Replace | None = None
    timeout_ms: DurationMs = Field(5 * MINUTE_MS, alias="timeout")
    nodes: dict[Label, NodeException] = Field(default_factory=dict)

    def ssh_of(self, node: str) -> Ssh | None:
        own = self.nodes.get(node) or NodeException()
        return None if self.ssh is None or "ssh" in own.without else _changed(self.ssh, own.ssh, node)

    def redfish_of(self, node: str) -> Redfish | None:
        own = self.nodes.get(node) or NodeException()
        if self.redfish is None or "redfish" in own.without:
            return None
        redfish = _changed(self.redfish, own.redfish, node)
        return redfish if redfish.url else None

    def replacer_of(self, node: str) -> Ssh | None:
        """Where the command that replaces the node runs."""
        return _changed(self.ssh, self.replace, node) if self.ssh and self.replace else None

    @property
    def secrets(self) -> set[str]:
        logins = [self.ssh, self.replace, *(one.ssh for one in self.nodes.values())]
        bmcs = [self.redfish, *(one.redfish for one in self.nodes.values())]
        names = [*(one.key_secret for one in logins if one), *(one.password_secret for one in bmcs if one)]
        return {name for name in names if name}

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if self.ssh is None and self.redfish is None:
            raise ValueError("give `ssh`, `redfish` or both")
        if not 0 < self.timeout_ms <= HOUR_MS:
            raise _refusal("`timeout` must be above 0, and at most 1h", "timeout")
        for key in ("reset_command", "reboot_command", "replace"):
            if getattr(self, key) and self.ssh is None:
                raise _refusal(f"`{key}` runs over SSH. Add `ssh`", key)
        for node, own in self.nodes.items():
            for key in ("ssh", "redfish"):
                if getattr(own, key) and getattr(self, key) is None:
                    raise _refusal(f"{node} changes `{key}`, but `onprem` has none", "nodes", node, key)
        return self

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        """One address for two nodes would reboot a healthy machine for another's fault."""
        if self.ssh and NODE not in self.ssh.host:
            raise _refusal(f"every node would be the same machine. Put {NODE} in `host`", "ssh", "host")
        if self.redfish and self.redfish.url and NODE not in f"{self.redfish.url}{self.redfish.system}":
            cause = f"every node would be the same machine. Put {NODE} in `url` or `system`"
            raise _refusal(cause, "redfish", "url")
        _check_tls(self.redfish, "redfish")
        owners: dict[tuple[object, ...], str] = {}
        for node in self.nodes:
            ssh, bmc = self.ssh_of(node), self.redfish_of(node)
            _check_tls(bmc, "nodes", node)
            targets = (
                ("ssh", ssh.host, ssh.port) if ssh else None,
                ("redfish", bmc.url, bmc.system) if bmc else None,
            )
            for target in filter(None, targets):
                if owners.setdefault(target, node) != node:
                    cause = f"{owners[target]} and {node} have the same `{target[0]}` address"
                    raise _refusal(cause, "nodes", node)
        return self


def _check_tls(redfish: Redfish | None, *field: str) -> None:
    if redfish and redfish.verify_tls and (redfish.url or "").lower().startswith("http:"):
        raise _refusal(
            "http:// shows the password to the network. Use https://, or `verify_tls: false`", *field
        )


def _refusal(cause: str, *field: str) -> InvalidInput:
    return InvalidInput(cause, ("provider", "onprem", *field))


class ProviderSpec(Section):
    onprem: OnPrem | None = None

    @property
    def secrets(self) -> set[str]:
        return self.onprem.secrets if self.onprem else set()
