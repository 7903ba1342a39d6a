"""One replica as the gateway sees it: whether it may be used, and how busy it is."""

import asyncio
from collections.abc import Callable

from gpupool.domain.wire.routes import ReplicaRoute
from gpupool.gateway import limits
from gpupool.gateway.replicas.connection_pool import ConnectionPool
from gpupool.gateway.replicas.health import Health
from gpupool.gateway.replicas.lifeline import Lifeline
from gpupool.runner.lifeline_protocol import DRAINING, READY, replica_key


class Lease:
    """One request's place on a replica."""

    __slots__ = (
        "has_failed",
        "is_displaced",
        "is_trial",
        "on_displaced",
        "on_unready",
        "pool",
        "replica",
        "successes_before",
    )

    def __init__(self, replica: "Replica", pool: ConnectionPool, is_trial: bool) -> None:
        self.replica = replica
        self.pool = pool
        self.is_trial = is_trial
        self.has_failed = False
        self.is_displaced = False
        """It was of low priority, and production has taken the place."""
        self.on_displaced: Callable[[], None] | None = None
        self.successes_before = 0
        self.on_unready: Callable[[float], None] | None = None
        """Called now and then while the replica is unready, with how long it has been."""

    def fail(self) -> None:
        self.has_failed = True
        self.successes_before = self.replica.health.successes
        self.replica.health.doubts += 1

    @property
    def can_be_blamed(self) -> bool:
        """Not once the replica has answered properly since, restarted, or begun to leave."""
        replica = self.replica
        is_same = replica.is_ready and replica.pool is self.pool
        return is_same and replica.health.successes == self.successes_before


class Replica:
    def __init__(self, route: ReplicaRoute, on_change: Callable[[], None]) -> None:
        self.route = route
        self.leases: set[Lease] = set()
        self.last_turn = 0
        self.pool: ConnectionPool | None = None
        """There only while the lifeline vouches for the port; a new one each time that it does."""
        self.authorization = b"Authorization: Bearer %b\r\n" % replica_key(route.secret).encode()
        self.health = Health(on_change)
        self.lifeline = Lifeline(route, self._on_state)
        self._on_change = on_change
        self._is_retired = False
        self._unready_timer: asyncio.TimerHandle | None = None

    @property
    def is_ready(self) -> bool:
        return self.pool is not None and not self._is_retired

    def lease(self, turn: int) -> Lease:
        assert self.pool is not None
        lease = Lease(self, self.pool, self.health.is_due_a_trial)
        self.health.is_due_a_trial = False
        self.leases.add(lease)
        self.last_turn = turn
        return lease

    def release(self, lease: Lease) -> None:
        self.leases.remove(lease)
        if lease.is_trial:
            self.health.plan_trial(backs_off=lease.has_failed)
        if self._is_retired:
            self._let_go_if_done()

    def retire(self) -> None:
        """Start nothing new here, ever. The lifeline stays open until the last request has ended."""
        self._is_retired = True
        self.lifeline.reconnects = False
        self.health.excuse()
        self._let_go_if_done()

    def _let_go_if_done(self) -> None:
        if not self.leases:
            self._close_pool()
            self.lifeline.close()

    def _on_state(self, state: bytes) -> None:
        was_ready = self.is_ready
        if state == DRAINING:
            self.retire()
        elif state != READY:
            self._close_pool()
            self.health.excuse()
            if self._unready_timer is None:
                self._warn_leases(0.0)
        else:
            if self._unready_timer:
                self._unready_timer.cancel()
                self._unready_timer = None
            if self.pool is None and not self._is_retired:
                self.pool = ConnectionPool(self.route.address.host, self.route.address.port)
        if self.is_ready != was_ready:
            self._on_change()

    def _warn_leases(self, unready_s: float) -> None:
        """A frozen replica or a vanished node closes no connection: its requests must give up themselves."""
        self._unready_timer = None
        if self.leases:
            step_s = limits.UNREADY_PATIENCE_S / 5
            loop = asyncio.get_running_loop()
            self._unready_timer = loop.call_later(step_s, self._warn_leases, unready_s + step_s)
        for lease in list(self.leases):
            if lease.on_unready:
                lease.on_unready(unready_s)

    def _close_pool(self) -> None:
        if self.pool is not None:
            self.pool.close()
            self.pool = None
