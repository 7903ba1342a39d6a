"""The first or the last lines of a log, as many as an answer has room for."""

import re
from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpupool.domain.printable import printable
from gpupool.domain.views.pool import LogChunk
from gpupool.mcp.answers import clipped
from gpupool.mcp.log_reader import LogReader

MOST_SOURCES = 8
# Twice this, for a log of quotation marks, still fits an answer. So no line is lost behind the cursor.
MOST_CHARACTERS = 16_000

_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Source(NamedTuple):
    attempt: int
    rank: int
    node: str


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    attempt: int
    rank: int
    node: str
    lines: list[str]


@dataclass(frozen=True)
class Wanted:
    lines: int
    contains: str | None = None
    attempt: int | None = None
    rank: int | None = None

    def covers(self, chunk: LogChunk) -> bool:
        is_of_source = self.attempt in (None, chunk.attempt) and self.rank in (None, chunk.rank)
        return is_of_source and self.matches(chunk.text)

    def matches(self, text: str) -> bool:
        return self.contains is None or self.contains.lower() in text.lower()


def first_lines(reader: LogReader, wanted: Wanted) -> list[Excerpt]:
    """The reader is left at the first line that found no room."""
    taken: dict[Source, list[str]] = {}
    lines_left, characters_left = wanted.lines, MOST_CHARACTERS
    for chunk in filter(wanted.covers, reader):
        source, lines = _source_of(chunk), _lines_of(chunk)
        for at, line in enumerate(lines):
            if not wanted.matches(line):
                continue
            shown = _as_shown(line)
            is_one_source_too_many = source not in taken and len(taken) == MOST_SOURCES
            if not lines_left or len(shown) > characters_left or is_one_source_too_many:
                reader.put_back(replace(chunk, text="\n".join(lines[at:]) + "\n"))
                return _excerpts(taken)
            taken.setdefault(source, []).append(shown)
            lines_left, characters_left = lines_left - 1, characters_left - len(shown)
    return _excerpts(taken)


def last_lines(reader: LogReader, wanted: Wanted) -> tuple[list[Excerpt], dict[str, int]]:
    """The latest runs' lowest ranks share the room. Also says how many lines and sources are left out."""
    tails: dict[Source, deque[str]] = {}
    sources, line_count = set(), 0
    for chunk in filter(wanted.covers, reader):
        lines = _lines_of(chunk)
        lines = lines if wanted.contains is None else list(filter(wanted.matches, lines))
        sources.add(source := _source_of(chunk))
        line_count += len(lines)
        tails.setdefault(source, deque(maxlen=wanted.lines)).extend(lines)
        if len(tails) > MOST_SOURCES:
            del tails[max(tails, key=_precedence)]
    taken = _shared_out(tails, wanted.lines)
    lines_left_out = line_count - sum(map(len, taken.values()))
    return _excerpts(taken), {"excerpts": len(sources) - len(taken), "excerpts.lines": lines_left_out}


def _shared_out(tails: dict[Source, deque[str]], most_lines: int) -> dict[Source, list[str]]:
    taken: dict[Source, list[str]] = {}
    turns = deque(source for source in sorted(tails, key=_precedence) if tails[source])
    characters_left = MOST_CHARACTERS
    for _ in range(most_lines):
        if not turns:
            break
        source = turns.popleft()
        shown = _as_shown(tails[source].pop())
        if (characters_left := characters_left - len(shown)) < 0:
            break
        taken.setdefault(source, []).insert(0, shown)
        if tails[source]:
            turns.append(source)
    return taken


def _precedence(source: Source) -> tuple[int, int]:
    return -source.attempt, source.rank


def _source_of(chunk: LogChunk) -> Source:
    return Source(chunk.attempt, chunk.rank, chunk.node)


def _lines_of(chunk: LogChunk) -> list[str]:
    return chunk.text.removesuffix("\n").split("\n")


def _as_shown(line: str) -> str:
    """As a terminal would leave it: a progress bar in its last state, and no colours."""
    last_drawn = _TERMINAL_CODE.sub("", line).rstrip("\r").rpartition("\r")[2]
    return printable(clipped(last_drawn.expandtabs(4)))


def _excerpts(taken: dict[Source, list[str]]) -> list[Excerpt]:
    return [Excerpt(**source._asdict(), lines=taken[source]) for source in sorted(taken)]
