"""Tells which of the gateways' news calls for a cycle. Loads change all the time, and cycles cost."""

from gpupool.control.pool import Pool
from gpupool.control.routing import Gateway
from gpupool.policy.autoscaler import needed_for


class LoadWatch:
    def __init__(self, pool: Pool, gateway: Gateway) -> None:
        self._pool = pool
        self._gateway = gateway
        self._last: object = None

    def has_news(self) -> bool:
        """For one thread. It takes no lock, since that thread must not wait."""
        loads, needs = self._gateway.loads(), {}
        for endpoint_id, load in (loads or {}).items():
            if endpoint := self._pool.workloads.get(endpoint_id):
                # With its spec, since the same need may be news under a new one.
                needs[endpoint_id] = needed_for(endpoint.serving, load), endpoint.spec
        latest = loads is None, needs, self._gateway.health()
        has_news, self._last = latest != self._last, latest
        return has_news
