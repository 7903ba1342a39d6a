"""Request bodies. They are held whole, so that they can wait and be sent again, within a budget."""

import asyncio

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from gpupool.gateway import limits, refusals
from gpupool.gateway.clients.connections import Client


class BodyBudget:
    """An account is an endpoint's id or, until a body has said which endpoint it is for, a project."""

    def __init__(self) -> None:
        self._total_bytes = 0
        self._bytes_by_account: dict[str, int] = {}

    def check_room(self, account: str, size_bytes: int) -> None:
        if (
            self._total_bytes + size_bytes > limits.MAX_HELD_BYTES
            or self._bytes_by_account.get(account, 0) + size_bytes > limits.MAX_HELD_BYTES_PER_ENDPOINT
        ):
            raise refusals.too_many_bodies()

    def take(self, account: str, size_bytes: int) -> None:
        self.check_room(account, size_bytes)
        self._total_bytes += size_bytes
        self._bytes_by_account[account] = self._bytes_by_account.get(account, 0) + size_bytes

    def give_back(self, account: str, size_bytes: int) -> None:
        self._total_bytes -= size_bytes
        if left_bytes := self._bytes_by_account.pop(account) - size_bytes:
            self._bytes_by_account[account] = left_bytes


class HeldBody:
    """Charged as it arrives, so that merely stating a length reserves nothing."""

    __slots__ = ("_account", "_budget", "_charged_bytes", "data")

    def __init__(self, budget: BodyBudget, account: str) -> None:
        self.data = bytearray()
        self._budget = budget
        self._account = account
        self._charged_bytes = 0

    async def read(self, request: web.BaseRequest, client: Client) -> None:
        content = request.content
        try:
            if content.is_eof():
                # The usual case, and it needs no timer.
                self._append(content.read_nowait(), client)
                return
            stated_bytes = request.content_length or 0
            if stated_bytes > limits.MAX_BODY_BYTES:
                raise refusals.body_too_large()
            self._budget.check_room(self._account, stated_bytes)
            if (
                request.version == HttpVersion11
                and request.headers.get("Expect", "").lower() == "100-continue"
            ):
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            async with asyncio.timeout(limits.BODY_TIMEOUT_S):
                while piece := await content.readany():
                    self._append(piece, client)
        except TimeoutError:
            raise refusals.body_timeout() from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise refusals.malformed_body("its HTTP framing is broken") from None

    def move_to(self, account: str) -> None:
        if account != self._account and (size_bytes := self._charged_bytes):
            self._budget.give_back(self._account, size_bytes)
            self._charged_bytes = 0
            self._budget.take(account, size_bytes)
            self._account, self._charged_bytes = account, size_bytes

    def release(self) -> None:
        if self._charged_bytes:
            self._budget.give_back(self._account, self._charged_bytes)
            self._charged_bytes = 0
            self.data = bytearray()

    def _append(self, piece: bytes, client: Client) -> None:
        if size_bytes := len(piece):
            if self._charged_bytes + size_bytes > limits.MAX_BODY_BYTES:
                raise refusals.body_too_large()
            self._budget.take(self._account, size_bytes)
            self._charged_bytes += size_bytes
            self.data += piece
            client.hand_over(size_bytes)
