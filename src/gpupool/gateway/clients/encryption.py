"""TLS between a caller's TCP transport and its `Client`, to which it is the transport.

uvloop's own keeps up to half a megabyte for each connection that has carried a large message, and hides how
much is waiting for a slow caller. This holds nothing between calls but OpenSSL's state.
"""

import asyncio
import ssl
from contextlib import suppress
from typing import Any, Protocol, cast

from gpupool.gateway import limits, reading

# OpenSSL's memory buffers never shrink, so they are passed this much at a time.
_STEP_BYTES = 8 * limits.KIB
_RECORD_BYTES = 16 * limits.KIB


class Client(Protocol):
    unsent_bytes: int

    def connection_made(self, transport: asyncio.BaseTransport) -> None: ...
    def connection_lost(self, exc: Exception | None) -> None: ...
    def pause_writing(self) -> None: ...
    def resume_writing(self) -> None: ...
    def receive(self, data: bytes) -> None: ...
    def drop(self) -> None: ...


class Encryption(asyncio.BufferedProtocol):
    buffer = reading.BUFFER
    get_buffer = staticmethod(reading.get_buffer)
    _tcp: asyncio.Transport

    def __init__(self, client: Client, context: ssl.SSLContext) -> None:
        self._client = client
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._tcp = cast(asyncio.Transport, transport)
        self._client.connection_made(_Transport(self._tcp, self._tls, self._outgoing))

    def connection_lost(self, exc: Exception | None) -> None:
        self._client.connection_lost(exc)

    def pause_writing(self) -> None:
        self._client.pause_writing()

    def resume_writing(self) -> None:
        self._client.resume_writing()

    def buffer_updated(self, nbytes: int) -> None:
        pieces: list[bytes] = []
        is_open = True
        for start in range(0, nbytes, _STEP_BYTES):
            self._incoming.write(self.buffer[start : min(start + _STEP_BYTES, nbytes)])
            if not (is_open := self._decrypt(pieces)):
                break
        # The handshake, or an alert.
        if self._outgoing.pending and not self._tcp.is_closing():
            self._tcp.write(self._outgoing.read())
        # A caller that makes OpenSSL answer it, and reads nothing, is as good as gone.
        if (
            not is_open
            or self._tcp.get_write_buffer_size() > 4 * limits.READ_BYTES + self._client.unsent_bytes
        ):
            self._client.drop()
        elif pieces:
            self._client.receive(b"".join(pieces))

    def _decrypt(self, pieces: list[bytes]) -> bool:
        """False once the caller has signed off, or has sent what is not TLS. Reading also shakes hands."""
        try:
            while piece := self._tls.read(_RECORD_BYTES):
                pieces.append(piece)
        except ssl.SSLWantReadError:
            return True
        except ssl.SSLError:
            return False
        return False


class _Transport(asyncio.Transport):
    def __init__(self, tcp: asyncio.Transport, tls: ssl.SSLObject, outgoing: ssl.MemoryBIO) -> None:
        self._tcp = tcp
        self._tls = tls
        self._outgoing = outgoing

    def write(self, data: bytes | bytearray | memoryview) -> None:
        records = []
        for start in range(0, len(data), _STEP_BYTES):
            self._tls.write(data[start : start + _STEP_BYTES])
            records.append(self._outgoing.read())
        self._tcp.write(b"".join(records))

    def write_eof(self) -> None:
        """TLS has no half-close that callers agree on. The answer's `Connection: close` has to do."""

    def close(self) -> None:
        if not self._tcp.is_closing():
            # It complains that the caller has not signed off too, which there is no need to wait for.
            with suppress(ssl.SSLError):
                self._tls.unwrap()
            self._tcp.write(self._outgoing.read())
            self._tcp.close()

    def abort(self) -> None:
        self._tcp.abort()

    def is_closing(self) -> bool:
        return self._tcp.is_closing()

    def pause_reading(self) -> None:
        self._tcp.pause_reading()

    def resume_reading(self) -> None:
        self._tcp.resume_reading()

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._tcp.set_write_buffer_limits(high, low)

    def get_write_buffer_size(self) -> int:
        return self._tcp.get_write_buffer_size()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._tcp.get_extra_info(name, default)
