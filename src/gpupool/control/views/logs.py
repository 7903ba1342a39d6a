"""Reads a workload's logs, one for each run and node, a page at a time."""

import codecs
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.run import Run
from gpupool.domain.units import count_of
from gpupool.domain.views.pool import LogChunk
from gpupool.domain.workload import Workload
from gpupool.engines.protocol import Engine, LogSource

PAGE_BYTES = 512 * 1024
_LONGEST_CHARACTER_BYTES = 4


class LogChoice(NamedTuple):
    node: str | None = None
    """A name, or a rank."""
    attempt: int | None = None
    """From 1, or back from -1."""

    def runs_among(self, workload: Workload, runs: list[Run]) -> list[Run]:
        if self.attempt is None:
            return runs
        wanted = self.attempt if self.attempt >= 0 else workload.attempts + 1 + self.attempt
        if self.attempt == 0 or (workload.ended_ms is not None and not 1 <= wanted <= workload.attempts):
            had = count_of(workload.attempts, "run")
            raise InvalidInput(f"'{workload.name}' has had {had}, counted from 1, and no run {self.attempt}")
        return [run for run in runs if run.attempt == wanted]

    def takes(self, rank: int, node: str) -> bool:
        return self.node in (None, node, str(rank))

    def check_node(self, workload: Workload, runs: list[Run]) -> None:
        seats = [(rank, one.node) for run in runs for rank, one in enumerate(run.placements)]
        if seats and not any(self.takes(*seat) for seat in seats):
            hint = did_you_mean(self.node or "", {node for _, node in seats})
            raise InvalidInput(f"'{workload.name}' has not run on a node or rank '{self.node!s:.80}'.{hint}")


EVERYTHING = LogChoice()


@dataclass(slots=True)
class Cursor:
    """Logs of attempts before `first_open` were read to their end."""

    first_open: int = 1
    offsets: dict[tuple[int, int], int] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str | None) -> "Cursor":
        if not text:
            return cls()
        if not re.fullmatch(r"[0-9]{1,9}(_[0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,18})*", text):
            raise InvalidInput("that is not a cursor from an earlier page of this log")
        first_open, *places = text.split("_")
        numbers = ([int(number) for number in place.split(".")] for place in places)
        return cls(int(first_open), {(attempt, rank): offset for attempt, rank, offset in numbers})

    def __str__(self) -> str:
        places = [
            f"{attempt}.{rank}.{at}"
            for (attempt, rank), at in self.offsets.items()
            if attempt >= self.first_open
        ]
        return "_".join([str(self.first_open), *places])


def read_page(
    engine: Engine, workload: Workload, runs: list[Run], cursor: Cursor, choice: LogChoice = EVERYTHING
) -> tuple[list[LogChunk], bool]:
    """Moves the cursor on. Also says whether more is already there."""
    chunks: list[LogChunk] = []
    left = PAGE_BYTES
    for run in runs:
        for rank, placement in enumerate(run.placements):
            if not choice.takes(rank, placement.node):
                continue
            if left < _LONGEST_CHARACTER_BYTES:
                return chunks, True
            offset = cursor.offsets.get((run.attempt, rank), 0)
            piece = engine.read_log(
                LogSource(workload.id, run.id, rank, workload.unix_user, placement.node), offset, left
            )
            is_whole = run.ended_ms is not None and len(piece.data) < left
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            text = decoder.decode(piece.data, final=is_whole)
            if piece.offset > offset:
                text = f"[gpupool: {piece.offset - offset} older bytes of this log were dropped]\n{text}"
            # A character that is cut in two is read again, whole, with the next page.
            if read_to := piece.offset + len(piece.data) - len(decoder.getstate()[0]):
                cursor.offsets[run.attempt, rank] = read_to
            if text:
                chunks.append(LogChunk(attempt=run.attempt, rank=rank, node=placement.node, text=text))
            left -= len(piece.data)
            if left == 0:
                return chunks, True
        if run.ended_ms is not None and run.attempt == cursor.first_open:
            cursor.first_open += 1
    return chunks, False
