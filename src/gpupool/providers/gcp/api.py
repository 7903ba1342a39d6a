"""The SDK's clients, and bounded calls to them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from google.cloud import compute_v1 as compute

from gpupool.domain.errors import NotFound
from gpupool.domain.specs.clouds.gcp import Gcp
from gpupool.providers.gcp.errors import raise_failure, translated
from gpupool.providers.patience import Patience

TIMEOUT_S = 60.0
_Answer = TypeVar("_Answer")


class Clients:
    def __init__(self, **options: Any) -> None:
        self.instances = compute.InstancesClient(**options)
        self.reservations = compute.ReservationsClient(**options)
        self.future_reservations = compute.FutureReservationsClient(**options)
        self.images = compute.ImagesClient(**options)
        self.machine_types = compute.MachineTypesClient(**options)
        self.networks = compute.NetworksClient(**options)
        self.subnetworks = compute.SubnetworksClient(**options)
        self.firewalls = compute.FirewallsClient(**options)
        self.zone_operations = compute.ZoneOperationsClient(**options)
        self.region_operations = compute.RegionOperationsClient(**options)
        self.global_operations = compute.GlobalOperationsClient(**options)


def last_name(link: str) -> str:
    return link.rpartition("/")[2]


def ask(doing: str, method: Callable[..., _Answer], **request: object) -> _Answer:
    # Left to itself, the SDK tries a read again for ten minutes.
    with translated(doing):
        return method(request=request, retry=None, timeout=TIMEOUT_S)


def find(doing: str, method: Callable[..., _Answer], **request: object) -> _Answer | None:
    try:
        return ask(doing, method, **request)
    except NotFound:
        return None


def every(
    doing: str, method: Callable[..., Iterable[_Answer]], only: Iterable[str] = (), **request: object
) -> list[_Answer]:
    """All pages of a list, with `only` those fields of each item, if any are named."""
    mask = ",".join(f"items.{field}" for field in only)
    headers = [("x-goog-fieldmask", f"nextPageToken,{mask}")] if mask else []
    with translated(doing):
        return list(method(request=request, retry=None, timeout=TIMEOUT_S, metadata=headers))


@dataclass(frozen=True, slots=True)
class Api:
    clients: Clients
    settings: Gcp
    patience: Patience

    @property
    def here(self) -> dict[str, Any]:
        return {"project": self.settings.project, "zone": self.settings.zone}

    def change(self, doing: str, method: Callable[..., compute.Operation], **request: object) -> None:
        """`method` is a `*_unary` one: the others wait through a client of their own making."""
        raise_failure(doing, self.ended(doing, ask(doing, method, **request)))

    def ended(self, doing: str, operation: compute.Operation) -> compute.Operation:
        def look() -> compute.Operation | None:
            latest = self._latest(operation)
            return latest if latest.status == compute.Operation.Status.DONE else None

        if operation.status == compute.Operation.Status.DONE:
            return operation
        return self.patience.until(f"Google Cloud's operation to {doing}", look)

    def _latest(self, operation: compute.Operation) -> compute.Operation:
        doing, clients = "show an operation", self.clients
        which: dict[str, Any] = {"project": self.settings.project, "operation": operation.name}
        if operation.zone:
            return ask(doing, clients.zone_operations.get, zone=last_name(operation.zone), **which)
        if operation.region:
            return ask(doing, clients.region_operations.get, region=last_name(operation.region), **which)
        return ask(doing, clients.global_operations.get, **which)
