"""A workload's log as whole lines, from a place that can be come back to."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpupool.client.client import Client
from gpupool.domain.views.pool import LogChunk

_LONGEST_MENDED_LINE = 64 * 1024


@dataclass(frozen=True)
class Place:
    """The pool's cursors lie a page apart, which is far more than one answer holds."""

    workload_id: str
    pool_cursor: str | None = None
    unread: tuple[LogChunk, ...] = ()
    cut_lines: tuple[LogChunk, ...] = ()
    """The beginnings of the lines in which pages have ended."""


class LogReader:
    def __init__(self, client: Client, place: Place, most_seconds: float) -> None:
        self._client, self._workload_id = client, place.workload_id
        self._pool_cursor, self._unread = place.pool_cursor, deque(place.unread)
        self._cut_lines = {(one.attempt, one.rank): one for one in place.cut_lines}
        self._deadline = time.monotonic() + most_seconds
        self._pool_has_more = True

    @property
    def place(self) -> Place:
        return Place(
            self._workload_id, self._pool_cursor, tuple(self._unread), tuple(self._cut_lines.values())
        )

    @property
    def has_more(self) -> bool:
        return self._pool_has_more or bool(self._unread)

    def __iter__(self) -> Iterator[LogChunk]:
        """Until the log's present end, or until the time is up."""
        while self.has_more:
            if not self._unread:
                self._turn_page()
            while self._unread:
                yield self._unread.popleft()
            if time.monotonic() >= self._deadline:
                return

    def put_back(self, chunk: LogChunk) -> None:
        self._unread.appendleft(chunk)

    def _turn_page(self) -> None:
        page = self._client.log_page(self._workload_id, cursor=self._pool_cursor)
        chunks = [self._mended(chunk) for chunk in page.chunks]
        if not page.more:
            chunks += self._cut_lines.values()
            self._cut_lines.clear()
        elif chunks:
            last = chunks[-1]
            whole, newline, rest = last.text.rpartition("\n")
            if 0 < len(rest) <= _LONGEST_MENDED_LINE:
                self._cut_lines[last.attempt, last.rank] = replace(last, text=rest)
                chunks[-1] = replace(last, text=whole + newline)
        self._unread.extend(chunk for chunk in chunks if chunk.text)
        self._pool_cursor, self._pool_has_more = page.cursor, page.more

    def _mended(self, chunk: LogChunk) -> LogChunk:
        beginning = self._cut_lines.pop((chunk.attempt, chunk.rank), None)
        return chunk if beginning is None else replace(chunk, text=beginning.text + chunk.text)
