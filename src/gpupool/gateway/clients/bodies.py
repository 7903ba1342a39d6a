"""Request bodies. They are held whole, so that they can wait and be sent again, within a budget."""

import asyncio

from gpupool.gateway import limits, refusals
from gpupool.gateway.clients.client import Client
from gpupool.gateway.clients.request import Request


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

    def take_early_part(self, request: Request) -> None:
        """As a rule that is all of it."""
        if request.content_length > limits.MAX_BODY_BYTES:
            raise refusals.body_too_large()
        if not request.is_complete:
            self._budget.check_room(self._account, request.content_length)
        if request.early_body:
            self._append(request.early_body)
            request.early_body = b""

    async def read_rest(self, request: Request, client: Client) -> None:
        if request.expects_continue and request.is_http_11:
            client.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        loop = asyncio.get_running_loop()
        request.ended = loop.create_future()
        request.on_body = self._append
        client.resume_reading()
        timer = loop.call_later(limits.BODY_TIMEOUT_S, lambda: request.end(refusals.body_timeout()))
        try:
            await request.ended
        finally:
            timer.cancel()
            request.on_body = None
        if request.refusal:
            raise request.refusal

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

    def _append(self, piece: bytes) -> None:
        if size_bytes := len(piece):
            if self._charged_bytes + size_bytes > limits.MAX_BODY_BYTES:
                raise refusals.body_too_large()
            self._budget.take(self._account, size_bytes)
            self._charged_bytes += size_bytes
            self.data += piece
