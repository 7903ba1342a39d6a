"""Gets an admitted request answered, trying other replicas until the first byte of a body."""

import errno
import time

from gpupool.gateway import limits, refusals
from gpupool.gateway.call import Call
from gpupool.gateway.headers import prefix_of
from gpupool.gateway.replicas.connection_pool import Connection, ConnectionPool
from gpupool.gateway.replicas.endpoint import Endpoint
from gpupool.gateway.replicas.exchange import Exchange, Outcome
from gpupool.gateway.replicas.replica import Lease
from gpupool.gateway.replicas.response_reader import ResponseReader

_IDEMPOTENT_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "PUT", "DELETE", "TRACE"})
# After these a request may have had its effect. A 503 says that it was not taken on.
_RETRIED_IF_REPEATABLE = frozenset({500, 502, 504})
_OUR_OWN_SHORTAGES = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.EADDRNOTAVAIL})


class Forwarding:
    __slots__ = (
        "_call",
        "_declined",
        "_deliveries",
        "_endpoint",
        "_failed",
        "_header_lines",
        "_lease",
        "_method",
        "_request_line",
        "_suspects",
    )
    _lease: Lease

    def __init__(self, call: Call, endpoint: Endpoint, method: str, target: str, header_lines: bytes) -> None:
        self._call = call
        self._endpoint = endpoint
        self._method = method
        self._request_line = f"{method} {target} HTTP/1.1\r\n".encode("utf-8", "surrogateescape")
        self._header_lines = header_lines
        self._failed: tuple[ConnectionPool, ...] = ()
        self._suspects: tuple[Lease, ...] = ()
        """They failed this request. Whether that was their fault shows when another answers it."""
        self._deliveries = 0
        """How many replicas got this request and broke off."""
        self._declined: tuple[ResponseReader, bytes] | None = None

    async def run(self) -> None:
        call, endpoint = self._call, self._endpoint
        if lease := endpoint.lease_now(call.key.is_low):
            call.queue_wait_s = 0.0
        else:
            try:
                lease = await endpoint.lease_in_turn(call.key)
            finally:
                # The waits that end without a replica are the longest.
                call.queue_wait_s = time.monotonic() - call.admitted_s
        while lease:
            self._lease = lease
            try:
                reused = lease.pool.take_idle()
                outcome = await self._exchange(reused) if reused else Outcome.UNREACHED
                if reused is None or (outcome is Outcome.SILENT and not call.body.is_dropped):
                    outcome = await self._try_new_connection(outcome)
                if outcome is Outcome.RELAYED:
                    return
                self._note_failure(outcome)
            finally:
                endpoint.release(lease)
            lease = await self._lease_again()

    def accepts(self, response: ResponseReader, first_piece: bytes) -> bool:
        status = response.status
        if response.has_location:
            response.relocate(self._lease.pool.host_header, prefix_of(self._call.endpoint.name))
        if status < 400:
            self._lease.replica.health.succeed()
            for suspect in self._suspects:
                self._endpoint.replicas.blame(suspect)
        elif status >= 500:
            self._lease.fail()
            if self._may_retry(status) and self._has_alternative():
                if response.is_complete:
                    self._declined = response, first_piece
                return False
        # A 4xx says nothing about any replica: the request may be one that a sound replica chokes on.
        return True

    def gives_up(self, unready_s: float) -> bool:
        """With nowhere else to go it waits on, since a replica may only be too busy to answer its probes."""
        if unready_s < limits.UNREADY_PATIENCE_S:
            return False
        can_move = self._deliveries + 1 < limits.MAX_DELIVERIES and self._has_alternative()
        return can_move or unready_s >= self._endpoint.route.queue_timeout_ms / 1000

    def _may_retry(self, status: int) -> bool:
        is_repeatable = self._call.api is not None or self._method in _IDEMPOTENT_METHODS
        return status == 503 or (is_repeatable and status in _RETRIED_IF_REPEATABLE)

    def _has_alternative(self) -> bool:
        if self._call.body.is_dropped:
            return False
        return bool(self._endpoint.replicas.untried((*self._failed, self._lease.pool)))

    async def _exchange(self, connection: Connection) -> Outcome:
        lease, call = self._lease, self._call
        if lease.is_displaced:
            lease.pool.give_back(connection)
            return Outcome.DISPLACED
        exchange = Exchange(connection, call, self, self._method == "HEAD")
        lease.on_unready = exchange.on_unready
        if call.key.is_low:
            lease.on_displaced = exchange.on_displaced
        call.is_at_replica = True
        try:
            exchange.start(
                b"%bHost: %b\r\n%b%b\r\n"
                % (
                    self._request_line,
                    lease.pool.host_header,
                    lease.replica.authorization,
                    self._header_lines,
                )
            )
            return await exchange.outcome
        finally:
            lease.on_unready = lease.on_displaced = None
            exchange.close(lease.pool)

    async def _try_new_connection(self, outcome_so_far: Outcome) -> Outcome:
        """If a reused connection was not merely stale, this request may be what killed the replica."""
        lease = self._lease
        try:
            connection = await lease.pool.connect()
        except OSError as error:
            lease.fail()
            if error.errno not in _OUR_OWN_SHORTAGES:
                is_answer = isinstance(error, ConnectionError)
                self._endpoint.replicas.blame(lease, was_silent=not is_answer)
            return outcome_so_far
        return await self._exchange(connection)

    def _note_failure(self, outcome: Outcome) -> None:
        lease = self._lease
        self._call.is_at_replica = False
        if outcome is Outcome.DISPLACED:
            if self._call.body.is_dropped:
                raise refusals.displaced()
            return
        self._failed += (lease.pool,)
        if outcome is Outcome.DECLINED or not lease.has_failed:
            self._suspects += (lease,)
        if not lease.has_failed:
            lease.fail()
        self._deliveries += outcome in (Outcome.SILENT, Outcome.FAILED)

    async def _lease_again(self) -> Lease | None:
        """None once the client has been given the error that a replica answered with."""
        call = self._call
        try:
            if self._deliveries >= limits.MAX_DELIVERIES or call.body.is_dropped:
                raise refusals.replicas_failed(call.endpoint.name)
            lease = await self._endpoint.lease_again(call.key, self._failed, self._declined is not None)
        except refusals.Refusal as refusal:
            if self._declined is None or refusal.status < 500:
                raise
            response, body = self._declined
            call.begin_answer(response, is_whole=True)
            call.send(body, is_last=True)
            return None
        call.retries += 1
        return lease
