"""Joins a gateway on this host to its control plane, by carrying its link over TLS."""

import asyncio
import hashlib
import logging
import ssl
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import msgspec

from gpupool.domain.errors import Unauthenticated, Unavailable
from gpupool.domain.wire.gateway_credential import GatewayCredential
from gpupool.gateway.folder import GatewayFolder
from gpupool.gateway.links import remote_greeting

_RETRY_S = 0.5

log = logging.getLogger(__name__)


class Bridge:
    """`revive` starts the gateway if it is gone, and returns the URL to tell. It may block."""

    def __init__(
        self, folder: Path, credential: GatewayCredential, instance: str, revive: Callable[[], str]
    ) -> None:
        self._folder = GatewayFolder(folder)
        self._credential = credential
        self._instance = instance
        self._revive = revive
        self._said = ""
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.minimum_version = ssl.TLSVersion.TLSv1_3
        # No authority vouches for the certificate. Its fingerprint does.
        self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE

    async def run(self) -> None:
        """Ends only by raising `Unauthenticated`."""
        while True:
            try:
                await self._carry(await asyncio.to_thread(self._revive))
            except (OSError, EOFError, ValueError, asyncio.LimitOverrunError, Unavailable) as error:
                cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
                self._say(
                    f"no link to {self._credential.contact.address}, so the routes stay as they are: {cause}"
                )
            await asyncio.sleep(_RETRY_S)

    async def _carry(self, url: str) -> None:
        contact = self._credential.contact
        async with asyncio.timeout(remote_greeting.TIMEOUT_S):
            from_pool, to_pool = await asyncio.open_connection(contact.host, contact.port, ssl=self._tls)
        with closing(to_pool):
            await self._greet(from_pool, to_pool, url)
            from_gateway, to_gateway = await self._reach_gateway()
            self._say(f"linked to {contact.address}")
            with closing(to_gateway):
                pumps = [
                    asyncio.create_task(_pump(*ends))
                    for ends in ((from_pool, to_gateway), (from_gateway, to_pool))
                ]
                try:
                    await next(asyncio.as_completed(pumps))
                finally:
                    for pump in pumps:
                        pump.cancel()

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, url: str) -> None:
        certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        if hashlib.sha256(certificate or b"").hexdigest() != self._credential.contact.fingerprint:
            raise Unavailable("its certificate is not the one in the credential, so nothing was sent")
        remote_greeting.say(writer, remote_greeting.Hello(self._credential.secret, self._instance, url))
        async with asyncio.timeout(remote_greeting.TIMEOUT_S):
            answer = msgspec.json.decode(await reader.readuntil(), type=remote_greeting.Answer)
        if answer.refusal is not None:
            raise Unauthenticated(f"the pool refuses this gateway: {answer.refusal}")

    async def _reach_gateway(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Its worker may still be starting."""
        async with asyncio.timeout(remote_greeting.TIMEOUT_S):
            while True:
                try:
                    with self._folder.link_address() as address:
                        return await asyncio.open_unix_connection(address)
                except (FileNotFoundError, ConnectionRefusedError):
                    await asyncio.sleep(0.05)

    def _say(self, news: str) -> None:
        if news != self._said:
            self._said = news
            log.info("%s", news)


async def _pump(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(1 << 16):
            target.write(data)
            await target.drain()
    except OSError:
        return
