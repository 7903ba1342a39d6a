"""The SDK's clients, with deadlines, paging and waiting."""

import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from nebius.aio.operation import Operation, OperationError
from nebius.aio.request import Request
from nebius.api.nebius.capacity.v1 import CapacityBlockGroupServiceClient
from nebius.api.nebius.compute import v1 as compute
from nebius.api.nebius.iam.v2 import ProjectServiceClient
from nebius.api.nebius.vpc.v1 import SubnetServiceClient
from nebius.sdk import SDK

from gpupool.domain.errors import InvalidInput, NotFound, PoolError, Unavailable
from gpupool.providers.nebius.errors import error_of, translated
from gpupool.providers.patience import Patience

_Reply = TypeVar("_Reply")
_Method = Callable[..., Request[Any, _Reply]]
_PAGE_SIZE = 200
# By default a call may wait 15 minutes for its token.
_DEADLINES: dict[str, Any] = {"timeout": 45.0, "auth_timeout": 60.0}


class Api:
    def __init__(self, sdk: SDK, patience: Patience) -> None:
        self._sdk = sdk  # It closes once nothing refers to it.
        self.patience = patience
        self.projects = ProjectServiceClient(sdk)
        self.subnets = SubnetServiceClient(sdk)
        self.blocks = CapacityBlockGroupServiceClient(sdk)
        self.platforms = compute.PlatformServiceClient(sdk)
        self.images = compute.ImageServiceClient(sdk)
        self.gpu_clusters = compute.GpuClusterServiceClient(sdk)
        self.instances = compute.InstanceServiceClient(sdk)
        self.hosts = compute.NodeServiceClient(sdk)
        self.maintenance = compute.MaintenanceServiceClient(sdk)

    def ask(self, what: str, method: _Method[_Reply], request: object, key: str = "") -> _Reply:
        metadata = [("x-idempotency-key", key or str(uuid.uuid4()))]
        with translated(what):
            return method(request, metadata=metadata, **_DEADLINES).wait()

    def find(self, what: str, method: _Method[_Reply], request: object) -> _Reply | None:
        try:
            return self.ask(f"read {what}", method, request)
        except NotFound:
            return None

    def setting(self, key: str, value: str, method: _Method[_Reply], request: object) -> _Reply:
        """What a key of the spec names."""
        found = self.find(f"`nebius.{key}`, {value}", method, request)
        if found is None:
            raise InvalidInput(f"Nebius has no '{value}'. Correct `nebius.{key}`", ("nebius", key))
        return found

    def every(self, what: str, method: _Method[Any], request_class: type, parent: str) -> list[Any]:
        items: list[Any] = []
        token = ""
        while True:
            request = request_class(parent_id=parent, page_size=_PAGE_SIZE, page_token=token)
            page = self.ask(f"list {what}", method, request)
            items.extend(page.items)
            if not (token := page.next_page_token):
                return items

    def do(self, what: str, method: _Method[Operation[Any]], request: object) -> str:
        """Waits for the operation, and gives the id of what it worked on."""
        return self.finish(what, self.ask(what, method, request))

    def finish(self, what: str, operation: Operation[Any]) -> str:
        def look() -> bool | None:
            with translated(what):
                operation.sync_update(**_DEADLINES)
            return operation.done() or None

        try:
            self.patience.until(f"Nebius's operation to {what}", look)
        except PoolError as error:
            # Whatever keeps us from following it, it goes on.
            raise Unavailable(error.message) from error
        if not operation.successful():
            raise error_of(what, OperationError(operation).status, is_final=True)
        return operation.resource_id
