"""Slows down whoever keeps sending a token that is refused."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_PROMPT_REFUSALS = 100
"""In each `WINDOW_S`, for all callers together: behind a proxy they have one address."""
WINDOW_S = 10.0
DELAY_S = 1.0


class Brake:
    """A token is too long to guess. This keeps a script with a stale one from using up the interpreter.

    A good token is never held up, so nobody can lock others out.
    """

    def __init__(
        self,
        app: ASGIApp,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._app, self._clock, self._sleep = app, clock, sleep
        self._window_began_s, self._refusals = clock(), 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_braked(message: Message) -> None:
            if message.get("status") == 401 and self._is_one_too_many():
                await self._sleep(DELAY_S)
            await send(message)

        await self._app(scope, receive, send_braked)

    def _is_one_too_many(self) -> bool:
        if self._clock() - self._window_began_s >= WINDOW_S:
            self._window_began_s, self._refusals = self._clock(), 0
        self._refusals += 1
        return self._refusals > MAX_PROMPT_REFUSALS
