"""One endpoint: its replicas, the choice among them, and the queue for when none is ready."""

import asyncio
from collections.abc import Container

from gpupool.domain.routes import EndpointRoute, ReplicaRoute
from gpupool.gateway import refusals
from gpupool.gateway.connection_pool import ConnectionPool
from gpupool.gateway.replica import Replica

# A dead replica's connections fail a moment before its lifeline says so.
LIFELINE_LAG_S = 0.5


class Endpoint:
    def __init__(self, route: EndpointRoute) -> None:
        self.replicas: dict[ReplicaRoute, Replica] = {}
        self._queue_length = 0
        # An Event wakes its waiters in the order in which they came, which makes it the queue.
        self._queue = asyncio.Event()
        self._turn = 0
        self._is_removed = False
        self.update(route)

    def update(self, route: EndpointRoute) -> None:
        self.route = route
        for gone in self.replicas.keys() - route.replicas:
            self.replicas.pop(gone).retire()
        for replica_route in route.replicas:
            if replica_route not in self.replicas:
                self.replicas[replica_route] = Replica(replica_route, self._wake_queue)

    def remove(self) -> None:
        self._is_removed = True
        while self.replicas:
            self.replicas.popitem()[1].retire()
        self._wake_queue()

    def check_room(self) -> None:
        if self._queue_length >= self.route.max_queue and not self._has_ready_replica():
            raise refusals.queue_full(self.route.name)

    async def acquire(self, failed: Container[ConnectionPool]) -> tuple[Replica, ConnectionPool]:
        """Begin a request on the least-loaded ready replica that has not failed it, waiting if need be."""
        replica = self._least_loaded(failed)
        if replica is None and self._has_ready_replica():
            await asyncio.sleep(LIFELINE_LAG_S)
            replica = self._least_loaded(failed)
            if replica is None and self._has_ready_replica():
                raise refusals.replicas_failed(self.route.name)
        if replica is None:
            replica = await self._wait_in_queue(failed)
        self._turn += 1
        return replica, replica.begin_request(self._turn)

    async def _wait_in_queue(self, failed: Container[ConnectionPool]) -> Replica:
        self.check_room()
        timeout_s = self.route.queue_timeout_ms / 1000
        self._queue_length += 1
        try:
            async with asyncio.timeout(timeout_s):
                while not self._is_removed:
                    if replica := self._least_loaded(failed):
                        return replica
                    await self._queue.wait()
        except TimeoutError:
            raise refusals.queue_timeout(self.route.name, timeout_s) from None
        finally:
            self._queue_length -= 1
        raise refusals.endpoint_not_running(self.route.name)

    def _least_loaded(self, failed: Container[ConnectionPool]) -> Replica | None:
        """Equally loaded replicas take turns."""
        usable = [each for each in self.replicas.values() if each.is_ready and each.pool not in failed]
        return min(usable, key=lambda each: (each.in_flight, each.last_turn), default=None)

    def _has_ready_replica(self) -> bool:
        return any(replica.is_ready for replica in self.replicas.values())

    def _wake_queue(self) -> None:
        self._queue.set()
        self._queue.clear()
