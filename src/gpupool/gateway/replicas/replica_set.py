"""An endpoint's replicas, and the choice among them."""

from collections.abc import Callable, Container, Iterable

from gpupool.domain.wire.routes import ReplicaRoute
from gpupool.gateway import limits
from gpupool.gateway.replicas.connection_pool import ConnectionPool
from gpupool.gateway.replicas.replica import Lease, Replica

Failed = Container[ConnectionPool]
"""Where a request has failed. Pools, since a replica that has restarted deserves another try."""


class ReplicaSet:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.by_route: dict[ReplicaRoute, Replica] = {}
        self.ready: list[Replica] = []
        self._offered: list[Replica] = []
        """Those that may get a new request, if they have room."""
        self._max_concurrency = self._low_concurrency = 0
        self._low_leases: dict[Lease, None] = {}
        """Oldest first."""
        self._turn = 0
        self._on_change = on_change

    def update(self, routes: Iterable[ReplicaRoute], max_concurrency: int, target_concurrency: int) -> None:
        self._max_concurrency = max_concurrency
        most_low = max(1, int(max_concurrency * limits.LOW_CONCURRENCY_SHARE))
        self._low_concurrency = min(target_concurrency, most_low)
        before = self.by_route
        self.by_route = {
            route: before.pop(route) if route in before else Replica(route, self._note_change)
            for route in dict.fromkeys(routes)
        }
        for gone in before.values():
            gone.retire()
        self._note_change()

    def least_loaded(self, is_low: bool = False) -> Replica | None:
        """Of those with room. Equally loaded replicas take turns."""
        best, best_load = None, self._low_concurrency if is_low else self._max_concurrency
        for replica in self._offered:
            load = len(replica.leases)
            if load < best_load or (best and load == best_load and replica.last_turn < best.last_turn):
                best, best_load = replica, load
        return best

    def has_room(self) -> bool:
        """For production, which may displace a request of low priority."""
        return self.least_loaded() is not None or self._displaceable(self._offered) is not None

    def make_room(self, failed: Failed | None = None) -> Replica | None:
        """Ends the youngest request of low priority, which has the least work to lose. Gives its replica."""
        if not self._low_leases:
            return None
        lease = self._displaceable(self._offered if failed is None else self.untried(failed))
        if lease is None:
            return None
        self.release(lease)
        lease.is_displaced = True
        if lease.on_displaced:
            lease.on_displaced()
        return lease.replica

    def untried(self, failed: Failed) -> list[Replica]:
        """Set-aside ones only as the last resort."""
        untried = [each for each in self.ready if each.pool not in failed]
        return [each for each in untried if not each.health.is_set_aside] or untried

    def best_for_retry(self, failed: Failed, is_low: bool) -> Replica | None:
        """A replica that fails fast is the least loaded, so a retry goes first by who has been answering."""
        limit = self._low_concurrency if is_low else self._max_concurrency
        with_room = [each for each in self.untried(failed) if len(each.leases) < limit]
        return min(
            with_room, key=lambda each: (each.health.doubts, len(each.leases), each.last_turn), default=None
        )

    def lease(self, replica: Replica, is_low: bool = False) -> Lease:
        self._turn += 1
        lease = replica.lease(self._turn)
        if lease.is_trial:
            self._sort_out()
        if is_low:
            self._low_leases[lease] = None
        return lease

    def release(self, lease: Lease) -> None:
        if self._low_leases:
            self._low_leases.pop(lease, None)
        if not lease.is_displaced:
            lease.replica.release(lease)

    def blame(self, lease: Lease, was_silent: bool = False) -> None:
        if lease.can_be_blamed:
            others = (each for each in self.ready if each is not lease.replica)
            lease.replica.health.strike(any(not each.health.is_set_aside for each in others), was_silent)

    def _displaceable(self, among: list[Replica]) -> Lease | None:
        # One that is over a lowered limit would have no room even then.
        full = {each for each in among if len(each.leases) <= self._max_concurrency}
        return next((lease for lease in reversed(self._low_leases) if lease.replica in full), None)

    def _note_change(self) -> None:
        self._sort_out()
        self._on_change()

    def _sort_out(self) -> None:
        self.ready = self._offered = [each for each in self.by_route.values() if each.is_ready]
        if not all(each.health.is_set_aside for each in self.ready):
            self._offered = [
                each for each in self.ready if not each.health.is_set_aside or each.health.is_due_a_trial
            ]
