"""Server-sent events: each open page is drawn again once a second, and is sent the lines that changed."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple, TypeVar

import anyio
import anyio.to_thread
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from gpupool.console.live.glances import Glances
from gpupool.console.live.patches import patch_between
from gpupool.control.views.log_tail import LogFollower
from gpupool.domain.errors import PoolError, Unavailable

_Made = TypeVar("_Made")

MOST_STREAMS = 200
MOST_STREAMS_OF_A_USER = 64
TICK_S = 1.0
OUTDATED = "event: outdated\ndata: null\n\n"
"""The page is to load itself again."""
_QUIET_TICKS = 15
"""After so many without news, a comment keeps proxies from closing the stream."""
_EAGER_TICK_S, _EAGER_FOR_S = 0.05, 2.0
"""For a new page that still lacks its figures."""
_LOGS_AT_ONCE = 8
_FREE_S = 0.01
_SEARCH_REST_FOR_COST = 100
"""A search through all history is repeated less often than each tick."""
_REST_FOR_COST = 2
"""For each open page, so that all of them together take at most half a core."""


def asks_for_stream(request: Request) -> bool:
    return request.method == "GET" and request.headers.get("accept") == "text/event-stream"


def turn_stream_away() -> Response:
    """An EventSource is not told a refusal's status, and would try again for ever."""
    return Response(OUTDATED, media_type="text/event-stream")


class Subject(NamedTuple):
    user: str
    draw: Callable[[], str]
    still_holds: Callable[[], bool]
    """False once the visitor's session has ended, or their rights have changed."""
    awaits_report: Callable[[], bool]
    log: LogFollower | None
    is_search: bool


class Streams:
    def __init__(
        self, glances: Glances, wait_for_lull: Callable[[], None], is_closing: Callable[[], bool]
    ) -> None:
        self._wait_for_lull, self._is_closing = wait_for_lull, is_closing
        self._glances = glances
        self._open = Counter[str]()
        # One at a time, so that however many are open, the control loop shares the interpreter with one.
        self._drawing = anyio.CapacityLimiter(1)
        self._reading = anyio.CapacityLimiter(_LOGS_AT_ONCE)

    def response(self, subject: Subject) -> StreamingResponse:
        if self._open.total() >= MOST_STREAMS:
            raise Unavailable(f"{MOST_STREAMS} pages are live already, which is the limit")
        if self._open[subject.user] >= MOST_STREAMS_OF_A_USER:
            raise Unavailable(f"{MOST_STREAMS_OF_A_USER} of your pages are live already, which is the limit")
        headers = {"X-Accel-Buffering": "no"}
        return StreamingResponse(self._events(subject), media_type="text/event-stream", headers=headers)

    async def _events(self, subject: Subject) -> AsyncIterator[str]:
        self._open[subject.user] += 1
        view = _View(subject.draw, self._glances.own_time_s)
        reading: asyncio.Future[str] | None = None
        quiet_ticks, eager_until_s = 0, time.monotonic() + _EAGER_FOR_S
        try:
            while not self._is_closing():
                if not subject.still_holds():
                    yield OUTDATED
                    return
                # All streams tick together, and so share their looks at the pool.
                next_tick_s = (time.monotonic() // TICK_S + 1) * TICK_S
                if subject.log and reading is None:
                    reading = asyncio.ensure_future(self.in_turn(self._reading, _log_event, subject.log))
                news = ""
                if view.due_s <= time.monotonic():
                    rest = _SEARCH_REST_FOR_COST if subject.is_search else _REST_FOR_COST * self._open.total()
                    news = await self.in_turn(self._drawing, view.changes, rest)
                if subject.awaits_report() and time.monotonic() < eager_until_s:
                    next_tick_s = time.monotonic() + _EAGER_TICK_S
                quiet_ticks = 0 if news else quiet_ticks + 1
                yield news or (":\n\n" if quiet_ticks % _QUIET_TICKS == 0 else "")
                # A node that is slow with its log must not hold up the page.
                if reading and (await asyncio.wait([reading], timeout=next_tick_s - time.monotonic()))[0]:
                    yield reading.result()
                    reading = None
                await asyncio.sleep(next_tick_s - time.monotonic())
        finally:
            self._open -= Counter([subject.user])
            if reading:
                reading.cancel()

    async def in_turn(
        self, limiter: anyio.CapacityLimiter, work: Callable[..., _Made], *given: object
    ) -> _Made:
        def in_a_lull() -> _Made:
            self._wait_for_lull()
            return work(*given)

        return await anyio.to_thread.run_sync(in_a_lull, limiter=limiter)


class _View:
    """What one browser shows."""

    def __init__(self, draw: Callable[[], str], clock: Callable[[], float]) -> None:
        self.due_s = 0.0
        self._draw, self._clock = draw, clock
        self._shown: list[str] = []
        self._cost_s = 0.0

    def changes(self, rest_for_cost: int) -> str:
        began_s = self._clock()
        try:
            lines = self._draw().split("\n")
        except Unavailable:
            return ""
        except PoolError:
            # What it showed has gone, and loading it again says so.
            return OUTDATED
        # The lesser of two, so that one collection of garbage costs a page nothing.
        last_cost_s, self._cost_s = self._cost_s, self._clock() - began_s
        self.due_s = time.monotonic() + rest_for_cost * (min(last_cost_s, self._cost_s) - _FREE_S)
        if lines == self._shown:
            return ""
        patch, self._shown = patch_between(self._shown, lines), lines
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
