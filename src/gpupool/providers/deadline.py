"""A deadline for a library's call. Timeouts on sockets miss a slow resolver, and an answer that trickles."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Result = TypeVar("_Result")


def within(timeout_s: float, work: Callable[[], _Result]) -> _Result:
    """Raises `TimeoutError`, and leaves the work behind on a thread that does not keep the process alive."""
    return on_its_own_thread(work).result(timeout_s)


def on_its_own_thread(work: Callable[[], _Result]) -> Future[_Result]:
    outcome: Future[_Result] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="call with a deadline", daemon=True).start()
    return outcome
