"""Tells which of the gateways' news calls for a cycle. Loads change all the time, and cycles cost."""

from gpupool.control.pool import Pool
from gpupool.control.routing import Gateway
from gpupool.domain.wire.traffic import low_load_id
from gpupool.policy.autoscaler import needed_for


class LoadWatch:
    def __init__(self, pool: Pool, gateway: Gateway) -> None:
        self._pool = pool
        self._gateway = gateway
        self._last: object = None

    def has_news(self) -> bool:
        """For one thread. It takes no lock, since that thread must not wait."""
        loads, needs = self._gateway.loads(), {}
        known = loads or {}
        for endpoint_id in {one.removesuffix(low_load_id("")) for one in known}:
            if endpoint := self._pool.workloads.get(endpoint_id):
                spec, load = endpoint.serving, known.get(endpoint_id, 0)
                with_low = load + known.get(low_load_id(endpoint_id), 0)
                # With its spec, since the same need may be news under a new one.
                needs[endpoint_id] = needed_for(spec, load), needed_for(spec, with_low), spec
        latest = loads is None, needs, self._gateway.health()
        has_news, self._last = latest != self._last, latest
        return has_news
