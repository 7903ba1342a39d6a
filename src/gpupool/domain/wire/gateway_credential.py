"""The one line that tells a further gateway where its control plane is. It has the form of a node's."""

from dataclasses import dataclass, field

from gpupool.domain.errors import InvalidInput
from gpupool.domain.wire.agent_credential import AgentContact, credential_line, parse_credential


@dataclass(frozen=True, slots=True)
class GatewayCredential:
    contact: AgentContact
    name: str
    secret: str = field(repr=False)

    @property
    def line(self) -> str:
        return credential_line("gateway", self.contact, self.name, self.secret)

    @classmethod
    def parse(cls, line: str) -> "GatewayCredential":
        if (parts := parse_credential("gateway", line)) is None:
            raise InvalidInput(
                "not a gateway's credential. Make one with `gpupool token create --gateway NAME`"
            )
        return cls(*parts)
