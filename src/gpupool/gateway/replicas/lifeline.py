"""The gateway's end of a lifeline. The protocol is in runner/lifeline_protocol.py."""

import asyncio
import hmac
import logging
import re
import secrets
from collections.abc import Callable
from contextlib import suppress

from gpupool.domain.wire.routes import ReplicaRoute
from gpupool.gateway.keepalive import notice_dead_peer
from gpupool.runner import lifeline_protocol as protocol

FIRST_RETRY_S = 0.05
LAST_RETRY_S = 1.0
_PROBE_EVERY_S = 1.0
_PROBE_TIMEOUT_S = 10.0
_FAILURES_UNTIL_UNREADY = 3

log = logging.getLogger(__name__)


class Lifeline:
    """Passes each word of the runner to `on_state`, and UNREADY whenever the connection is lost.

    A pod has no runner, so there it goes by probes of its own.
    """

    def __init__(self, route: ReplicaRoute, on_state: Callable[[bytes], None]) -> None:
        self.reconnects = True
        self.first_contact = asyncio.Event()
        """Set once the runner has spoken, or has failed to."""
        self._route = route
        self._on_state = on_state
        self._retry_s = FIRST_RETRY_S
        self._has_warned = False
        self._task = asyncio.create_task(self._stay_connected())

    def close(self) -> None:
        self._task.cancel()

    async def _stay_connected(self) -> None:
        while self.reconnects:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError):
                await (self._keep_probing() if self._route.address.lifeline_port is None else self._follow())
            self._tell(protocol.UNREADY)
            await asyncio.sleep(self._retry_s)
            self._retry_s = min(2 * self._retry_s, LAST_RETRY_S)

    async def _keep_probing(self) -> None:
        """Until it is unready: at once if nothing takes the connection, else after a few bad answers."""
        failures = _FAILURES_UNTIL_UNREADY
        while (failures := 0 if await self._probe() else failures + 1) < _FAILURES_UNTIL_UNREADY:
            if not failures:
                self._tell(protocol.READY)
                self._retry_s = FIRST_RETRY_S
            await asyncio.sleep(_PROBE_EVERY_S)

    async def _probe(self) -> bool:
        address = self._route.address
        async with asyncio.timeout(protocol.HANDSHAKE_TIMEOUT_S):
            reader, writer = await asyncio.open_connection(address.host, address.port)
        try:
            if address.ready_path is None:
                return True
            host = f"[{address.host}]" if ":" in address.host else address.host
            head = f"GET {address.ready_path} HTTP/1.1\r\nHost: {host}:{address.port}\r\nConnection: close"
            _write_line(writer, head.encode() + b"\r\n\r")
            async with asyncio.timeout(_PROBE_TIMEOUT_S):
                return re.match(rb"HTTP/1\.[01] 2", await reader.readuntil()) is not None
        except (OSError, EOFError, asyncio.LimitOverrunError):
            return False
        finally:
            writer.close()

    async def _follow(self) -> None:
        address = self._route.address
        async with asyncio.timeout(protocol.HANDSHAKE_TIMEOUT_S):
            reader, writer = await asyncio.open_connection(
                address.host, address.lifeline_port, limit=protocol.MAX_LINE_BYTES
            )
        try:
            async with asyncio.timeout(protocol.HANDSHAKE_TIMEOUT_S):
                is_genuine = await self._shake_hands(reader, writer)
            while is_genuine:
                self._tell((await reader.readuntil()).strip())
                self._retry_s = FIRST_RETRY_S
        finally:
            writer.close()

    async def _shake_hands(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        secret, our_nonce = self._route.secret, secrets.token_hex(16).encode()
        _write_line(writer, our_nonce)
        notice_dead_peer(writer)
        their_proof, _, their_nonce = (await reader.readuntil()).strip().partition(b" ")
        if not hmac.compare_digest(their_proof, protocol.proof(secret, protocol.RUNNER, our_nonce)):
            if not self._has_warned:
                log.warning("The lifeline port of run %s is held by something else.", self._route.run_id)
            self._has_warned = True
            return False
        _write_line(writer, protocol.proof(secret, protocol.GATEWAY, their_nonce))
        return True

    def _tell(self, state: bytes) -> None:
        self._on_state(state)
        self.first_contact.set()


def _write_line(writer: asyncio.StreamWriter, line: bytes) -> None:
    # uvloop would raise RuntimeError.
    if writer.is_closing():
        raise ConnectionResetError
    writer.write(line + b"\n")
