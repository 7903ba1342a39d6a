"""The one line that tells a node's agent where to speak, to whom, and as what."""

import re
from dataclasses import dataclass, field

from gpupool.domain.errors import InvalidInput

_LINE = re.compile(
    r"gpupool-(?P<kind>agent|gateway)://(?P<name>\w[\w.+-]*):(?P<secret>\w+)"
    r"@(?:\[(?P<ipv6>[\w:.%-]+)\]|(?P<host>[\w.-]+)):(?P<port>\d{1,5})/(?P<fingerprint>[0-9a-f]{64})",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class AgentContact:
    host: str
    """As the nodes reach it, so never a wildcard."""
    port: int
    fingerprint: str
    """The SHA-256 of the control plane's certificate, in hex."""

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True, slots=True)
class AgentCredential:
    contact: AgentContact
    node: str
    """Names the node's folders. The control plane goes by the secret alone."""
    secret: str = field(repr=False)

    @property
    def line(self) -> str:
        return credential_line("agent", self.contact, self.node, self.secret)

    @classmethod
    def parse(cls, line: str) -> "AgentCredential":
        if (parts := parse_credential("agent", line)) is None:
            raise InvalidInput("not a node's credential. Make one with `gpupool token create --node NODE`")
        return cls(*parts)


def credential_line(kind: str, contact: AgentContact, name: str, secret: str) -> str:
    return f"gpupool-{kind}://{name}:{secret}@{contact.address}/{contact.fingerprint}"


def parse_credential(kind: str, line: str) -> tuple[AgentContact, str, str] | None:
    """The contact, the name and the secret."""
    parts = _LINE.fullmatch(line.strip().lstrip("\ufeff"))
    if parts is None or parts["kind"] != kind or not 0 < int(parts["port"]) < 2**16:
        return None
    contact = AgentContact(parts["ipv6"] or parts["host"], int(parts["port"]), parts["fingerprint"])
    return contact, parts["name"], parts["secret"]
