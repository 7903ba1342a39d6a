"""Runs a conversion over all of a table's batches, a few at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.readers.cells.column import Habits, Reading
from gpupool.readers.options import ReadOptions
from gpupool.readers.tables.table import Batch, Table, Wanted, without_headers

T = TypeVar("T")
_MOST_THREADS = 4


def convert_table(
    table: Table, wanted: Wanted, options: ReadOptions, convert: Callable[[pl.DataFrame, Reading], T]
) -> list[T]:
    """In the file's order. A batch with an ambiguous value is converted again, once all have been seen."""
    habits = Habits()
    titles = {key: table.names[position] for key, position in wanted.items()}

    def attempt(rows: pl.DataFrame) -> Callable[[], T]:
        reading = Reading(table, titles, options, habits)
        try:
            result = convert(rows, reading)
        except InvalidInput:
            if not reading.is_put_off:
                raise
        if reading.is_put_off:
            return lambda: attempt(rows)()
        table.origin.notes.extend(reading.notes)
        return lambda: result

    outcomes = list(
        _in_parallel(lambda batch: attempt(without_headers(batch(), table, wanted)), table, wanted)
    )
    if habits.doubt and habits.decimals.keys() == {","}:
        raise habits.doubt
    habits.are_complete = True
    return [outcome() for outcome in outcomes]


def _in_parallel(work: Callable[[Batch], T], table: Table, wanted: Wanted) -> Iterator[T]:
    # One more than there are cores, since one is often waiting for Python's lock.
    threads = min(pl.thread_pool_size() + 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[T]] = deque()
        for batch in table.read(wanted):
            pending.append(pool.submit(work, batch))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
