"""Request bodies. They are held whole, so that they can wait and be sent again, within a budget."""

import asyncio
from collections.abc import Callable, Sequence

from gpupool.gateway import limits, refusals
from gpupool.gateway.clients.client import Client
from gpupool.gateway.clients.request import Request

LOW_ACCOUNT = "low priority"
"""The one account of all low-priority keys."""


class BodyBudget:
    """An account is an endpoint's id or, until a body has said which endpoint it is for, a project."""

    def __init__(self) -> None:
        self.at_replicas: dict[HeldBody, asyncio.WriteTransport] = {}
        """Large bodies that are held only for a retry once their transport has sent them. Oldest first."""
        self._total_bytes = 0
        self._bytes_by_account: dict[str, int] = {}

    def check_room(self, account: str, size_bytes: int) -> Sequence["HeldBody"]:
        """Gives the bodies that would have to make way."""
        excess_bytes = self._total_bytes + size_bytes - limits.MAX_HELD_BYTES
        most_bytes = (
            limits.MAX_HELD_LOW_BYTES if account == LOW_ACCOUNT else limits.MAX_HELD_BYTES_PER_ENDPOINT
        )
        own_excess_bytes = self._bytes_by_account.get(account, 0) + size_bytes - most_bytes
        if excess_bytes <= 0 and own_excess_bytes <= 0:
            return ()
        own = self._spare(own_excess_bytes, lambda body: body.account == account)
        excess_bytes -= sum(body.charged_bytes for body in own)
        if excess_bytes > 0 and account == LOW_ACCOUNT:
            raise refusals.too_many_bodies()  # It takes no retry away from production.
        return [*own, *self._spare(excess_bytes, lambda body: body not in own)]

    def take(self, account: str, size_bytes: int) -> None:
        for body in self.check_room(account, size_bytes):
            body.is_dropped = True
            body.release()
        self._total_bytes += size_bytes
        self._bytes_by_account[account] = self._bytes_by_account.get(account, 0) + size_bytes

    def give_back(self, account: str, size_bytes: int) -> None:
        self._total_bytes -= size_bytes
        if left_bytes := self._bytes_by_account.pop(account) - size_bytes:
            self._bytes_by_account[account] = left_bytes

    def _spare(self, size_bytes: int, may_go: Callable[["HeldBody"], bool]) -> set["HeldBody"]:
        chosen = set()
        for body, transport in self.at_replicas.items():
            if size_bytes <= 0:
                break
            if may_go(body) and not transport.get_write_buffer_size():
                chosen.add(body)
                size_bytes -= body.charged_bytes
        if size_bytes > 0:
            raise refusals.too_many_bodies()
        return chosen


class HeldBody:
    """Charged as it arrives, so that merely stating a length reserves nothing."""

    __slots__ = ("_budget", "_most_bytes", "account", "charged_bytes", "data", "is_dropped")

    def __init__(self, budget: BodyBudget, account: str) -> None:
        self.data = bytearray()
        self.is_dropped = False
        """It made way for a newer one, so its request cannot be sent again."""
        self._budget = budget
        self._most_bytes = limits.MAX_HELD_LOW_BYTES if account == LOW_ACCOUNT else limits.MAX_BODY_BYTES
        self.account = account
        self.charged_bytes = 0

    def take_early_part(self, request: Request) -> None:
        """As a rule that is all of it."""
        if request.content_length > self._most_bytes:
            raise refusals.body_too_large(self._most_bytes)
        if not request.is_complete:
            self._budget.check_room(self.account, request.content_length)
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
        if account != self.account and (size_bytes := self.charged_bytes):
            self._budget.give_back(self.account, size_bytes)
            self.charged_bytes = 0
            self._budget.take(account, size_bytes)
            self.account, self.charged_bytes = account, size_bytes

    def offer_up(self, transport: asyncio.WriteTransport) -> None:
        """From the moment that `transport` has sent it, a new request may have its room."""
        self._budget.at_replicas[self] = transport

    def keep(self) -> None:
        self._budget.at_replicas.pop(self, None)

    def release(self) -> None:
        if self.charged_bytes:
            if self._budget.at_replicas:
                self.keep()
            self._budget.give_back(self.account, self.charged_bytes)
            self.charged_bytes = 0
            self.data = bytearray()

    def _append(self, piece: bytes) -> None:
        if size_bytes := len(piece):
            try:
                if self.charged_bytes + size_bytes > self._most_bytes:
                    raise refusals.body_too_large(self._most_bytes)
                self._budget.take(self.account, size_bytes)
            except refusals.Refusal:
                # Before its task wakes, or the uploads that are read in the same turn would be refused too.
                self.release()
                raise
            self.charged_bytes += size_bytes
            self.data += piece
