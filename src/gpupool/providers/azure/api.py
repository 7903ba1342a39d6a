"""The SDK's clients, with deadlines and waiting."""

from collections.abc import Callable
from typing import Any, TypeVar

from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
from azure.core.polling import LROPoller
from azure.core.rest import HttpRequest
from azure.mgmt.compute import ComputeManagementClient
from azure.mgmt.network import NetworkManagementClient

from gpupool.domain.errors import InvalidInput, NotFound, PoolError, Unavailable
from gpupool.providers.azure.errors import translated
from gpupool.providers.deadline import within
from gpupool.providers.patience import Patience

_Reply = TypeVar("_Reply")
# For all of a list's pages, and the pauses that Azure asks for.
_DEADLINE_S = 300.0


def group_and_name(id: str) -> tuple[str, str]:
    parts = id.split("/")
    return parts[4], parts[8]


def answer_to(what: str, call: Callable[[], _Reply]) -> _Reply:
    with translated(what):
        return within(_DEADLINE_S, call)


class Api:
    def __init__(
        self, compute: ComputeManagementClient, network: NetworkManagementClient, patience: Patience
    ) -> None:
        self.compute, self.network, self.patience = compute, network, patience

    def find(self, what: str, call: Callable[[], _Reply]) -> _Reply | None:
        try:
            return answer_to(f"read {what}", call)
        except NotFound:
            return None

    def send(self, what: str, method: str, path: str, version: str, body: object = None) -> Any:
        """For the services whose own clients are not worth installing."""

        def call() -> Any:
            request = HttpRequest(method, path, params={"api-version": version}, json=body)
            response = self.compute.send_request(request)
            if response.status_code >= 400:
                kind = ClientAuthenticationError if response.status_code == 401 else HttpResponseError
                raise kind(response=response)
            return response.json() if response.content else None

        return answer_to(what, call)

    def setting(self, key: str, path: str, version: str) -> Any:
        """What a key of the spec names."""
        try:
            return self.send(f"read `azure.{key}`", "GET", path, version)
        except NotFound as error:
            raise InvalidInput(f"Azure has no {path}. Correct `azure.{key}`", ("azure", key)) from error

    def do(self, what: str, begin: Callable[[], LROPoller[Any]]) -> None:
        self.finish(what, answer_to(what, begin))

    def finish(self, what: str, poller: LROPoller[Any]) -> None:
        try:
            with translated(what):
                poller.wait(self.patience.timeout_s)
        except PoolError as error:
            if isinstance(cause := error.__cause__, HttpResponseError) and cause.status_code == 200:
                raise
            # Whatever keeps us from following it, it goes on.
            raise Unavailable(error.message) from error
        # The wait ends quietly when its time is up.
        if not poller.done():
            raise Unavailable(f"Azure's operation to {what} has not ended in {self.patience.timeout_s:g} s")
