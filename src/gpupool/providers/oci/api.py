"""The SDK's clients, and bounded calls to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from oci.circuit_breaker import NoCircuitBreakerStrategy
from oci.core import ComputeClient, VirtualNetworkClient
from oci.retry import NoneRetryStrategy
from oci.work_requests import WorkRequestClient

from gpupool.domain.specs.clouds.oci import Oci
from gpupool.providers.oci.errors import Unseen, translated
from gpupool.providers.patience import Patience

_CONNECT_AND_READ_S = (10, 60)
_PAGE = 1000


class Clients:
    def __init__(self, config: dict[str, str], **options: Any) -> None:
        self.tenancy = config["tenancy"]
        # Some calls would sleep and try again for ten minutes, and a breaker would count shortages as faults.
        options |= {
            "timeout": _CONNECT_AND_READ_S,
            "retry_strategy": NoneRetryStrategy(),
            "circuit_breaker_strategy": NoCircuitBreakerStrategy(),
        }
        self.compute = ComputeClient(config, **options)
        self.network = VirtualNetworkClient(config, **options)
        self.work_requests = WorkRequestClient(config, **options)
        for client in (self.compute, self.network, self.work_requests):
            client.base_client.session.hooks["response"].append(_require_json)


def _require_json(response: Any, **_: object) -> None:
    """The SDK reads anything else as an empty list, as if every machine were gone."""
    if response.status_code == 200:
        response.json()


@dataclass(frozen=True, slots=True)
class Api:
    clients: Clients
    settings: Oci
    patience: Patience

    @property
    def compute(self) -> Any:
        return self.clients.compute


def ask(doing: str, method: Callable[..., Any], *arguments: object, **options: object) -> Any:
    with translated(doing):
        return method(*arguments, **options)


def find(doing: str, method: Callable[..., Any], id: str) -> Any:
    """None also for what may not be seen."""
    try:
        return ask(doing, method, id).data
    except Unseen:
        return None


def every(doing: str, method: Callable[..., Any], *arguments: object, **options: object) -> list[Any]:
    """Not through `oci.pagination`, which brings back the long retries."""
    found: list[Any] = []
    while True:
        reply = ask(doing, method, *arguments, limit=_PAGE, **options)
        found += reply.data if isinstance(reply.data, list) else reply.data.items
        if not reply.has_next_page:
            return found
        options["page"] = reply.next_page
