"""One endpoint: the queue in front of its replicas.

Room is handed straight to the request whose turn it is. So only that one wakes, and nobody can pass it.
Requests of low priority have lines of their own, which move only while production's are empty.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from gpupool.domain.wire.routes import EndpointRoute
from gpupool.gateway import limits, refusals
from gpupool.gateway.clients.keys import Key
from gpupool.gateway.replicas.replica import Lease
from gpupool.gateway.replicas.replica_set import Failed, ReplicaSet


@dataclass(eq=False, slots=True)
class _Waiter:
    key: Key
    failed: Failed
    woken: asyncio.Future[None]
    lease: Lease | None = None


_Line = OrderedDict[_Waiter, None]


class Endpoint:
    def __init__(self, route: EndpointRoute, gateways: int, on_change: Callable[[], None]) -> None:
        self.is_removed = False
        self.replicas = ReplicaSet(self._reconsider)
        self._queue: _Line = OrderedDict()
        self._retries: _Line = OrderedDict()
        """They have had their turn once, so they go first and are never refused for a full queue."""
        self._low_queue: _Line = OrderedDict()
        self._low_retries: _Line = OrderedDict()
        self._on_change = on_change
        self.update(route, gateways)

    @property
    def queued(self) -> int:
        return len(self._queue) + len(self._retries)

    @property
    def queued_low(self) -> int:
        return len(self._low_queue) + len(self._low_retries)

    def update(self, route: EndpointRoute, gateways: int) -> None:
        self.route = route
        self._dismiss(lambda waiter: waiter.key.is_revoked)
        self.replicas.update(
            route.replicas, -(-route.max_concurrency // gateways), -(-route.target_concurrency // gateways)
        )

    def remove(self) -> None:
        self.is_removed = True
        self._dismiss(lambda waiter: True)
        self.replicas.update((), 0, 0)

    def check_room(self, is_low: bool) -> None:
        if self.is_removed:
            raise refusals.endpoint_not_running(self.route.name)
        if is_low:
            is_full = len(self._low_queue) >= self.route.max_queue
        else:
            is_full = len(self._queue) >= self.route.max_queue and not self.replicas.has_room()
        if is_full:
            raise refusals.queue_full(self.route.name)

    def lease_now(self, is_low: bool = False) -> Lease | None:
        if is_low:
            replica = None if self.queued else self.replicas.least_loaded(is_low)
        else:
            replica = self.replicas.least_loaded() or self.replicas.make_room()
        return self.replicas.lease(replica, is_low) if replica else None

    async def lease_in_turn(self, key: Key) -> Lease:
        timeout_s = self.route.queue_timeout_ms / 1000
        if lease := await self._wait(self._low_queue if key.is_low else self._queue, key, (), timeout_s):
            return lease
        raise refusals.queue_timeout(self.route.name, timeout_s)

    async def lease_again(self, key: Key, failed: Failed, has_answer: bool) -> Lease:
        """For a request that failed. One that `has_answer`, an error to pass on, waits for no restart."""
        began_s, timeout_s = time.monotonic(), self.route.queue_timeout_ms / 1000
        while True:
            self._check_wanted(key)
            if lease := self._lease_for_retry(key, failed):
                return lease
            patience_s, refusal = timeout_s, refusals.queue_timeout(self.route.name, timeout_s)
            if not self.replicas.untried(failed) and (has_answer or self.replicas.ready):
                # Those that look ready may be dead, in which case the request should wait for them.
                patience_s = 0 if has_answer else limits.LIFELINE_LAG_S
                refusal = refusals.replicas_failed(self.route.name)
            if (left_s := began_s + patience_s - time.monotonic()) <= 0:
                raise refusal
            if lease := await self._wait(
                self._low_retries if key.is_low else self._retries, key, failed, left_s
            ):
                return lease

    def release(self, lease: Lease) -> None:
        self.replicas.release(lease)
        if self._queue or self._retries:
            for waiter in self._retries:
                if next_lease := self._lease_for_retry(waiter.key, waiter.failed):
                    _wake(self._retries, waiter, next_lease)
                    break
            else:
                self._serve_queue()
        if self._low_queue or self._low_retries:
            self._serve_low()

    def _lease_for_retry(self, key: Key, failed: Failed) -> Lease | None:
        if key.is_low:
            replica = None if self.queued else self.replicas.best_for_retry(failed, is_low=True)
        else:
            replica = self.replicas.best_for_retry(failed, is_low=False) or self.replicas.make_room(failed)
        return self.replicas.lease(replica, key.is_low) if replica else None

    async def _wait(self, line: _Line, key: Key, failed: Failed, timeout_s: float) -> Lease | None:
        loop = asyncio.get_running_loop()
        waiter = _Waiter(key, failed, loop.create_future())
        line[waiter] = None
        timer = loop.call_later(timeout_s, _wake, line, waiter, None)
        try:
            await waiter.woken
            self._check_wanted(key)
        except BaseException:
            line.pop(waiter, None)
            if waiter.lease:
                self.release(waiter.lease)
            raise
        finally:
            timer.cancel()
            if line is self._retries:
                self._serve_low()  # It may have been all that held them back.
        return waiter.lease

    def _check_wanted(self, key: Key) -> None:
        if key.is_revoked:
            raise refusals.bad_key()
        if self.is_removed:
            raise refusals.endpoint_not_running(self.route.name)

    def _reconsider(self) -> None:
        for waiter in list(self._retries):
            _wake(self._retries, waiter, self._lease_for_retry(waiter.key, waiter.failed))
        self._serve_queue()
        for waiter in list(self._low_retries):
            _wake(self._low_retries, waiter, self._lease_for_retry(waiter.key, waiter.failed))
        self._serve_low()
        self._on_change()

    def _serve_queue(self) -> None:
        while self._queue and (lease := self.lease_now()):
            _wake(self._queue, next(iter(self._queue)), lease)

    def _serve_low(self) -> None:
        if self.queued or self.replicas.least_loaded(is_low=True) is None:
            return
        for waiter in list(self._low_retries):
            if lease := self._lease_for_retry(waiter.key, waiter.failed):
                _wake(self._low_retries, waiter, lease)
        while self._low_queue and (lease := self.lease_now(is_low=True)):
            _wake(self._low_queue, next(iter(self._low_queue)), lease)

    def _dismiss(self, applies_to: Callable[[_Waiter], bool]) -> None:
        for line in (self._retries, self._queue, self._low_retries, self._low_queue):
            for waiter in list(filter(applies_to, line)):
                _wake(line, waiter, None)


def _wake(line: _Line, waiter: _Waiter, lease: Lease | None) -> None:
    """A waiter whose client has just left gets the lease too, and gives it back as its task ends."""
    if waiter in line:
        del line[waiter]
        waiter.lease = lease
        if not waiter.woken.done():
            waiter.woken.set_result(None)
