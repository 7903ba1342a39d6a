"""A channel as the policy and its secret have it at one moment. It needs no lock."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Self

from gpupool.control.access.secrets import own_secrets
from gpupool.control.alerts import messages, posting
from gpupool.control.pool import Pool
from gpupool.domain.errors import InvalidInput
from gpupool.domain.event import Event

_SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")


@dataclass(frozen=True, slots=True)
class Destination:
    url: str = field(repr=False)
    is_slack: bool
    pool_name: str
    zone: tzinfo

    @classmethod
    def of(cls, pool: Pool, name: str) -> Self:
        channel = pool.spec.alerts[name]
        url = own_secrets(pool)(channel.secret).strip()
        if not (host := posting.host_of(url)):
            raise InvalidInput(
                f"secret {channel.secret} is not a URL that begins with https:// or http://. "
                f"`gpupool secret set {channel.secret} --control-plane` replaces it"
            )
        looks_like_slack = name.lower() == "slack" or host in _SLACK_HOSTS
        is_slack = channel.format == "slack" if channel.format else looks_like_slack
        return cls(url, is_slack, pool.spec.name, pool.spec.zone)

    def message(self, events: Sequence[Event]) -> bytes:
        write = messages.for_slack if self.is_slack else messages.for_webhook
        return write(self.pool_name, self.zone, events)
