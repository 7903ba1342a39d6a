"""An array's log is its tasks' logs, each whole and in their order."""

import re
from dataclasses import replace

from gpupool.control.flows.arrays import task_id
from gpupool.control.pool import Pool
from gpupool.control.views import logs
from gpupool.domain.errors import InvalidInput
from gpupool.domain.views.pool import LogChunk
from gpupool.domain.workload import Workload
from gpupool.engines.protocol import Engine

_MOST_TASKS_A_PAGE = 50


def read_page(
    pool: Pool, engine: Engine, array: Workload, cursor: str | None, choice: logs.LogChoice
) -> tuple[list[LogChunk], str, bool]:
    """Also the next cursor, and whether more is already there."""
    if not (match := re.fullmatch(r"(?:([0-9]{1,6})t(.*))?", cursor or "")):
        raise InvalidInput("that is not a cursor from an earlier page of this log")
    if choice.attempt is not None:
        raise InvalidInput(f"each task has runs of its own. Name one, like {array.name}+{array.indices[0]}")
    first, place, chunks = int(match[1] or 0), logs.Cursor.parse(match[2]), list[LogChunk]()
    for position in range(first, min(first + _MOST_TASKS_A_PAGE, array.tasks_made)):
        with pool.reading():
            task = pool.any_workload(task_id(array, position))
            runs = pool.store.runs_of(task_id(array, position), place.first_open)
        assert task is not None
        read, has_more = logs.read_page(engine, task, runs, place, choice)
        chunks += (replace(one, task=array.indices[position]) for one in read)
        if has_more or task.ended_ms is None:
            return chunks, f"{position}t{place}", has_more
        first, place = position + 1, logs.Cursor()
        if sum(len(one.text) for one in chunks) >= logs.PAGE_BYTES:
            break
    return chunks, f"{first}t{place}", first < array.tasks_made
