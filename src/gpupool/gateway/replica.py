"""One replica as the gateway sees it: whether it may be used, and how busy it is."""

from collections.abc import Callable

from gpupool.domain.routes import ReplicaRoute
from gpupool.gateway.connection_pool import ConnectionPool
from gpupool.gateway.lifeline import Lifeline
from gpupool.runner.lifeline_protocol import DRAINING, READY


class Replica:
    def __init__(self, route: ReplicaRoute, on_ready: Callable[[], None]) -> None:
        self.route = route
        self.in_flight = 0
        self.last_turn = 0
        self.pool: ConnectionPool | None = None
        """There only while the lifeline vouches for the port; a new one each time that it does."""
        self.lifeline = Lifeline(route, self._on_state)
        self._on_ready = on_ready
        self._is_retired = False

    @property
    def is_ready(self) -> bool:
        return self.pool is not None and not self._is_retired

    def begin_request(self, turn: int) -> ConnectionPool:
        assert self.pool is not None
        self.in_flight += 1
        self.last_turn = turn
        return self.pool

    def end_request(self) -> None:
        self.in_flight -= 1
        self._let_go_if_done()

    def retire(self) -> None:
        """Start nothing new here, ever. The lifeline stays open until the last request has ended."""
        self._is_retired = True
        self.lifeline.reconnects = False
        self._let_go_if_done()

    def _let_go_if_done(self) -> None:
        if self._is_retired and not self.in_flight:
            self._close_pool()
            self.lifeline.close()

    def _on_state(self, state: bytes) -> None:
        if state == DRAINING:
            self.retire()
        elif state != READY:
            self._close_pool()
        elif self.pool is None and not self._is_retired:
            self.pool = ConnectionPool(self.route.address.host, self.route.address.port)
            self._on_ready()

    def _close_pool(self) -> None:
        if self.pool is not None:
            self.pool.close()
            self.pool = None
