"""What the control plane needs of a gateway, and what it tells one."""

from collections.abc import Mapping
from typing import Protocol

from gpupool.control.pool import Pool
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.wire.routes import EndpointRoute, KeyRoute, ReplicaRoute, Routes
from gpupool.domain.wire.traffic import ReplicaHealth


class Gateway(Protocol):
    def publish(self, routes: Routes) -> None: ...

    def wait_applied(self, timeout_s: float) -> bool: ...

    def loads(self) -> Mapping[str, int] | None:
        """Requests in flight and queued, by endpoint id. None while no gateway can be reached.

        Those of low priority are apart, under `low_load_id`.
        """

    def health(self) -> ReplicaHealth: ...


def publish_routes(pool: Pool, gateway: Gateway) -> None:
    # Under the lock, so that older routes never follow newer ones.
    with pool.reading():
        gateway.publish(_routes_of(pool))


def _routes_of(pool: Pool) -> Routes:
    endpoints = []
    for endpoint_id in pool.endpoint_ids:
        endpoint = pool.workloads[endpoint_id]
        spec = endpoint.spec
        if endpoint.stopped_by is not None or not isinstance(spec, EndpointSpec):
            continue
        replicas = tuple(
            ReplicaRoute(run.id, run.address, run.secret) for run in pool.runs_of(endpoint_id) if run.address
        )
        names = endpoint.id, endpoint.name, endpoint.project, spec.served_models
        limits = spec.max_queue, spec.queue_timeout_ms, spec.concurrency_limit, spec.target_concurrency
        endpoints.append(EndpointRoute(*names, replicas, *limits))
    keys = (
        KeyRoute(
            key.id,
            key.digest,
            key.project,
            key.endpoint,
            key.requests_per_minute,
            key.tokens_per_minute,
            key.priority == "low",
        )
        for key in pool.keys.values()
        if key.revoked_ms is None
    )
    return Routes(tuple(endpoints), tuple(keys))
