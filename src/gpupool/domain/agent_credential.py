"""The one line that tells a node's agent where to speak, to whom, and as what."""

import re
from dataclasses import dataclass, field

from gpupool.domain.errors import InvalidInput

_LINE = re.compile(
    r"gpupool-agent://(?P<node>\w[\w.+-]*):(?P<secret>\w+)"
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
        return f"gpupool-agent://{self.node}:{self.secret}@{self.contact.address}/{self.contact.fingerprint}"

    @classmethod
    def parse(cls, line: str) -> "AgentCredential":
        parts = _LINE.fullmatch(line.strip())
        if parts is None or not 0 < int(parts["port"]) < 2**16:
            raise InvalidInput("not a node's credential. Make one with `gpupool token create --node NODE`")
        contact = AgentContact(parts["ipv6"] or parts["host"], int(parts["port"]), parts["fingerprint"])
        return cls(contact, parts["node"], parts["secret"])
