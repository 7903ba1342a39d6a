"""Gets an admitted request answered, trying other replicas until the first byte of a body."""

from collections.abc import Callable

from aiohttp import web

from gpupool.gateway import limits, refusals
from gpupool.gateway.bodies import HeldBody
from gpupool.gateway.connection_pool import ConnectionPool
from gpupool.gateway.endpoint import Endpoint
from gpupool.gateway.exchange import Exchange, Outcome
from gpupool.gateway.headers import lines_for_replica
from gpupool.gateway.reply import Reply

_METHODS_WITH_BODY = frozenset({"POST", "PUT", "PATCH"})


class Forwarding:
    def __init__(self, request: web.BaseRequest, target: str, secret: str, body: HeldBody) -> None:
        self._body = body
        self._reply = Reply(request)
        self._is_head_request = request.method == "HEAD"
        self._request_line = _as_received(f"{request.method} {target} HTTP/1.1\r\n")
        self._header_lines = lines_for_replica(request.raw_headers, _as_received(secret))
        if request.remote:
            self._header_lines += b"X-Forwarded-For: %b\r\n" % request.remote.encode()
        if body.data or request.method in _METHODS_WITH_BODY:
            self._header_lines += b"Content-Length: %d\r\n" % len(body.data)

    async def run(self, endpoint: Endpoint, check_key: Callable[[], object]) -> Reply:
        failed: set[ConnectionPool] = set()
        deliveries = 0
        while deliveries < limits.MAX_DELIVERIES:
            replica, pool = await endpoint.acquire(failed)
            try:
                # It may have been revoked while the request waited.
                check_key()
                outcome = await self._try(pool)
            finally:
                replica.end_request()
            if outcome is Outcome.RELAYED:
                return self._reply
            failed.add(pool)
            deliveries += outcome is not Outcome.UNREACHED
        raise refusals.replicas_failed(endpoint.route.name)

    async def _try(self, pool: ConnectionPool) -> Outcome:
        head = b"%bHost: %b\r\n%b\r\n" % (self._request_line, pool.host_header, self._header_lines)
        reused = pool.take_idle()
        if reused is not None:
            outcome = await Exchange(reused, self._body, self._reply, self._is_head_request).run(head, pool)
            if outcome is not Outcome.SILENT:
                return outcome
        try:
            fresh = await pool.connect()
        except OSError:
            # If the reused connection was not merely stale, this request may be what killed the replica.
            return Outcome.UNREACHED if reused is None else Outcome.SILENT
        return await Exchange(fresh, self._body, self._reply, self._is_head_request).run(head, pool)


def _as_received(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
