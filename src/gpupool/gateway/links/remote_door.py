"""The control plane's TLS port for further gateways."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from gpupool.domain.errors import Unauthenticated
from gpupool.gateway.links import messages, remote_greeting
from gpupool.gateway.links.link import GatewayLink

_RECHECK_S = 1.0


class Door:
    """`authenticate` gives a secret's gateway, or raises `Unauthenticated`. It must not block."""

    def __init__(self, link: GatewayLink, certificate: Path, authenticate: Callable[[str], str]) -> None:
        self._link = link
        self._authenticate = authenticate
        self._linked: dict[str, tuple[remote_greeting.Hello, asyncio.StreamWriter]] = {}
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.minimum_version = ssl.TLSVersion.TLSv1_3
        self._tls.load_cert_chain(certificate)

    async def serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(
            self._admit,
            sock=listener,
            ssl=self._tls,
            ssl_handshake_timeout=remote_greeting.TIMEOUT_S,
            limit=remote_greeting.MAX_LINE_BYTES,
        )
        try:
            await asyncio.Event().wait()
        finally:
            server.close()

    async def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with asyncio.timeout(remote_greeting.TIMEOUT_S):
                hello = msgspec.json.decode(await reader.readuntil(), type=remote_greeting.Hello)
            name = self._authenticate(hello.secret)
            self._make_only_one(name, hello)
            remote_greeting.say(writer, remote_greeting.Answer())
            await self._converse(name, hello, reader, writer)
        except Unauthenticated as refusal:
            with suppress(OSError):
                remote_greeting.say(writer, remote_greeting.Answer(refusal.message))
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError, asyncio.CancelledError):
            return  # Cancelled too, which asyncio would log as a fault of this callback.
        finally:
            writer.close()

    def _make_only_one(self, name: str, hello: remote_greeting.Hello) -> None:
        """Or a revocation that one of them confirmed would pass for confirmed by both."""
        if name in self._linked:
            earlier, writer = self._linked[name]
            if earlier.secret == hello.secret and earlier.instance != hello.instance:
                raise Unauthenticated(
                    f"the gateway at {earlier.url} is using this credential. Each needs its own"
                )
            writer.transport.abort()

    async def _converse(
        self,
        name: str,
        hello: remote_greeting.Hello,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        # Only now, so that a stranger's line costs next to nothing.
        roomy = asyncio.StreamReader(limit=messages.MAX_LINE_BYTES)
        helpers = [
            asyncio.create_task(_pour(reader, roomy)),
            asyncio.create_task(self._hang_up_once_revoked(hello.secret, writer)),
        ]
        self._linked[name] = hello, writer
        try:
            await self._link.converse(name, hello.url, roomy, writer)
        finally:
            if self._linked.get(name) == (hello, writer):
                del self._linked[name]
            for helper in helpers:
                helper.cancel()

    async def _hang_up_once_revoked(self, secret: str, writer: asyncio.StreamWriter) -> None:
        with suppress(Unauthenticated):
            while self._authenticate(secret):
                await asyncio.sleep(_RECHECK_S)
        writer.transport.abort()


async def _pour(source: asyncio.StreamReader, target: asyncio.StreamReader) -> None:
    with suppress(OSError):
        while data := await source.read(1 << 16):
            target.feed_data(data)
    target.feed_eof()
