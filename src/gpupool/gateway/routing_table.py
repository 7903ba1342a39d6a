"""The routes in use, indexed for the request path."""

import asyncio
from contextlib import suppress

from gpupool.domain.routes import KeyRoute, Routes
from gpupool.gateway import refusals
from gpupool.gateway.endpoint import Endpoint


class RoutingTable:
    def __init__(self) -> None:
        self._keys_by_digest: dict[str, KeyRoute] = {}
        self._endpoints_by_id: dict[str, Endpoint] = {}
        self._endpoints_by_name: dict[tuple[str, str], Endpoint] = {}

    def apply(self, routes: Routes) -> None:
        """Endpoints and replicas that stay keep their queues, lifelines and connections."""
        before, self._endpoints_by_id = self._endpoints_by_id, {}
        for route in routes.endpoints:
            if endpoint := before.pop(route.id, None):
                endpoint.update(route)
            self._endpoints_by_id[route.id] = endpoint or Endpoint(route)
        for endpoint in before.values():
            endpoint.remove()
        self._endpoints_by_name = {
            (endpoint.route.project, endpoint.route.name): endpoint
            for endpoint in self._endpoints_by_id.values()
        }
        self._keys_by_digest = {key.digest: key for key in routes.keys}

    def authenticate(self, digest: str) -> KeyRoute:
        if key := self._keys_by_digest.get(digest):
            return key
        raise refusals.bad_key()

    def endpoint_of(self, key: KeyRoute) -> Endpoint | None:
        return self._endpoints_by_name.get((key.project, key.endpoint or ""))

    async def wait_for_first_contact(self, timeout_s: float) -> None:
        """Until every lifeline has spoken or failed."""
        replicas = [
            each for endpoint in self._endpoints_by_id.values() for each in endpoint.replicas.values()
        ]
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                for replica in replicas:
                    await replica.lifeline.first_contact.wait()
