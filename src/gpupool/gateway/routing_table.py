"""The routes in use, indexed for the request path."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from gpupool.domain.wire.routes import KeyRoute, Routes
from gpupool.domain.wire.traffic import ReplicaHealth, low_load_id
from gpupool.gateway import refusals
from gpupool.gateway.clients.keys import Key
from gpupool.gateway.replicas.endpoint import Endpoint
from gpupool.gateway.replicas.replica import Replica

_Scope = tuple[str, str | None]
"""What a key opens: a project, and one of its endpoints or all."""


class RoutingTable:
    def __init__(self, on_health: Callable[[ReplicaHealth], None]) -> None:
        self.has_routes = False
        self.health = ReplicaHealth()
        self._on_health = on_health
        self._is_review_planned = False
        self._keys_by_digest: dict[str, Key] = {}
        self._endpoints_by_id: dict[str, Endpoint] = {}
        self._endpoints_by_name: dict[tuple[str, str], Endpoint] = {}
        self._models_by_scope: dict[_Scope, dict[str, Endpoint]] = {}

    def apply(self, routes: Routes) -> None:
        """Keys, endpoints and replicas that stay keep their buckets, queues, lifelines and connections."""
        self.has_routes = True
        gateways = max(routes.gateways, 1)
        # Keys first, so that the endpoints' queues see who has been revoked.
        self._apply_keys(routes, gateways)
        before, self._endpoints_by_id = self._endpoints_by_id, {}
        self._endpoints_by_name, self._models_by_scope = {}, {}
        for route in routes.endpoints:
            if endpoint := before.pop(route.id, None):
                endpoint.update(route, gateways)
            else:
                endpoint = Endpoint(route, gateways, self._plan_review)
            self._endpoints_by_id[route.id] = self._endpoints_by_name[route.project, route.name] = endpoint
            self._models_by_scope[route.project, route.name] = dict.fromkeys(route.models, endpoint)
            of_project = self._models_by_scope.setdefault((route.project, None), {})
            for model in route.models:
                # Endpoints come oldest first, so a new one cannot take over another's traffic.
                of_project.setdefault(model, endpoint)
        for endpoint in before.values():
            endpoint.remove()

    def authenticate(self, digest: str) -> Key:
        if key := self._keys_by_digest.get(digest):
            return key
        raise refusals.bad_key()

    def endpoint_named(self, key: KeyRoute, name: str) -> Endpoint:
        if key.endpoint is not None and name != key.endpoint:
            raise refusals.other_endpoint(name, key.endpoint)
        if endpoint := self._endpoints_by_name.get((key.project, name)):
            return endpoint
        raise refusals.endpoint_not_running(name)

    def models_of(self, key: KeyRoute) -> Mapping[str, Endpoint]:
        return self._models_by_scope.get((key.project, key.endpoint), {})

    def queued(self) -> dict[str, int]:
        """Under the same ids as loads."""
        endpoints = self._endpoints_by_id.items()
        low = {low_load_id(endpoint_id): endpoint.queued_low for endpoint_id, endpoint in endpoints}
        return low | {endpoint_id: endpoint.queued for endpoint_id, endpoint in endpoints}

    def total_queued(self) -> int:
        return sum(endpoint.queued for endpoint in self._endpoints_by_id.values())

    async def wait_for_first_contact(self, timeout_s: float) -> None:
        """Until every lifeline has spoken or failed."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                for replica in list(self._replicas()):
                    await replica.lifeline.first_contact.wait()

    def _apply_keys(self, routes: Routes, gateways: int) -> None:
        before, self._keys_by_digest = self._keys_by_digest, {}
        for route in routes.keys:
            if key := before.pop(route.digest, None):
                key.update(route, gateways)
            self._keys_by_digest[route.digest] = key or Key(route, gateways)
        for key in before.values():
            key.is_revoked = True

    def _replicas(self) -> Iterator[Replica]:
        for endpoint in self._endpoints_by_id.values():
            yield from endpoint.replicas.by_route.values()

    def _plan_review(self) -> None:
        if not self._is_review_planned:
            self._is_review_planned = True
            asyncio.get_running_loop().call_soon(self._review)

    def _review(self) -> None:
        self._is_review_planned = False
        healths = {each.route.run_id: each.health for each in self._replicas()}
        health = ReplicaHealth(
            answering=frozenset(run_id for run_id, one in healths.items() if one.successes),
            suspected=frozenset(run_id for run_id, one in healths.items() if one.strikes),
            failing=frozenset(run_id for run_id, one in healths.items() if one.is_reported),
        )
        if health != self.health:
            self.health = health
            self._on_health(health)
