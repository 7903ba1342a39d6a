"""Server-sent events: each open page is drawn again once a second, and is sent the lines that changed."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

import anyio
import anyio.to_thread
from fastapi.responses import StreamingResponse

from gpupool.console.live.patches import patch_between
from gpupool.control.log_tail import LogFollower
from gpupool.domain.errors import PoolError, Unavailable

MOST_STREAMS = 200
TICK_S = 1.0
OUTDATED = "event: outdated\ndata: null\n\n"
"""The page is to load itself again."""
_QUIET_TICKS = 15
"""After so many without news, a comment keeps proxies from closing the stream."""
_LOGS_AT_ONCE = 8


class Subject(NamedTuple):
    draw: Callable[[], str]
    still_holds: Callable[[], bool]
    """False once the visitor's session has ended, or their rights have changed."""
    log: LogFollower | None


class Streams:
    def __init__(self, wait_for_lull: Callable[[], None], is_closing: Callable[[], bool]) -> None:
        self._wait_for_lull, self._is_closing = wait_for_lull, is_closing
        self._open = 0
        # One at a time, so that however many are open, the control loop shares the interpreter with one.
        self._drawing = anyio.CapacityLimiter(1)
        self._reading = anyio.CapacityLimiter(_LOGS_AT_ONCE)

    def response(self, subject: Subject) -> StreamingResponse:
        if self._open >= MOST_STREAMS:
            raise Unavailable(f"{MOST_STREAMS} pages are live already, which is the limit")
        headers = {"X-Accel-Buffering": "no"}
        return StreamingResponse(self._events(subject), media_type="text/event-stream", headers=headers)

    async def _events(self, subject: Subject) -> AsyncIterator[str]:
        self._open += 1
        shown: list[str] = []
        reading: asyncio.Future[str] | None = None
        quiet_ticks = 0
        try:
            while not self._is_closing():
                if not subject.still_holds():
                    yield OUTDATED
                    return
                # All streams tick together, and so share their looks at the pool.
                next_tick_s = (time.monotonic() // TICK_S + 1) * TICK_S
                if subject.log and reading is None:
                    reading = asyncio.ensure_future(self._in_turn(self._reading, _log_event, subject.log))
                news = await self._in_turn(self._drawing, self._page_event, subject, shown)
                quiet_ticks = 0 if news else quiet_ticks + 1
                yield news or (":\n\n" if quiet_ticks % _QUIET_TICKS == 0 else "")
                # A node that is slow with its log must not hold up the page.
                if reading and (await asyncio.wait([reading], timeout=next_tick_s - time.monotonic()))[0]:
                    yield reading.result()
                    reading = None
                await asyncio.sleep(next_tick_s - time.monotonic())
        finally:
            self._open -= 1
            if reading:
                reading.cancel()

    async def _in_turn(self, limiter: anyio.CapacityLimiter, work: Callable[..., str], *given: object) -> str:
        def in_a_lull() -> str:
            self._wait_for_lull()
            return work(*given)

        return await anyio.to_thread.run_sync(in_a_lull, limiter=limiter)

    def _page_event(self, subject: Subject, shown: list[str]) -> str:
        try:
            lines = subject.draw().split("\n")
        except Unavailable:
            return ""
        except PoolError:
            # What it showed has gone, and loading it again says so.
            return OUTDATED
        if lines == shown:
            return ""
        patch, shown[:] = patch_between(shown, lines), lines
        return _event("page", patch)


def _log_event(log: LogFollower) -> str:
    try:
        news = log.news()
    except PoolError as error:
        return _event("log", {"problem": error.message})
    chunks = [vars(chunk) for chunk in news.chunks]
    return _event("log", {"chunks": chunks, "startsOver": news.starts_over, "isCut": news.is_cut})


def _event(name: str, data: object) -> str:
    return f"event: {name}\ndata: {json.dumps(data, separators=(',', ':'))}\n\n"
