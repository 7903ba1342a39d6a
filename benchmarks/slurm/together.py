"""Runs measurements at the same time, so that a busy moment of the machine falls on all alike."""

import io
import multiprocessing
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from threading import Barrier, BrokenBarrierError
from typing import TypeVar

_Result = TypeVar("_Result")
Measurement = Callable[[Callable[[], object]], _Result]
"""Takes a function that returns once every measurement has called it."""

_barrier: Barrier


def together(measurements: Sequence[Measurement[_Result]]) -> list[_Result]:
    """Each in a process of its own, since entering a lab changes the environment."""
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(len(measurements))
    with ProcessPoolExecutor(len(measurements), context, _keep, (barrier,)) as processes:
        futures = [processes.submit(_measure, one) for one in measurements]
    for future in futures:
        if (error := future.exception()) and not isinstance(error, BrokenBarrierError):
            raise error
    return [future.result() for future in futures]


def _keep(barrier: Barrier) -> None:
    global _barrier
    _barrier = barrier


def _measure(measurement: Measurement[_Result]) -> _Result:
    # A pool prints its events and its log as it ends, which matter only after a failure.
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            return measurement(_barrier.wait)
    except BaseException:
        _barrier.abort()
        print(printed.getvalue(), file=sys.stderr)
        raise
