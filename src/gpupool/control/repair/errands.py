"""Slow calls that the loop starts in one cycle, and whose results it takes in a later one."""

import logging
import threading
from collections.abc import Callable

from gpupool.domain.errors import PoolError, Unavailable

Outcome = str | bytes | PoolError

_log = logging.getLogger(__name__)


def on_a_thread(work: Callable[[], None]) -> None:
    # A call that hangs must not keep the control plane from stopping. It is repeated after a start.
    threading.Thread(target=work, name="node-errand", daemon=True).start()


class Errands:
    def __init__(self, wake: Callable[[], None], spawn: Callable[[Callable[[], None]], None]) -> None:
        self._wake = wake
        self._spawn = spawn
        self._due: dict[str, Callable[[], str | bytes]] = {}
        self._asked: set[str] = set()
        self._outcomes: dict[str, list[Outcome]] = {}

    def outcome(self, key: str, call: Callable[[], str | bytes]) -> Outcome | None:
        """None until it is known. The call is made once, after the cycle's intent has been saved."""
        self._asked.add(key)
        if key not in self._outcomes:
            self._due[key] = call
        return next(iter(self._outcomes.get(key, ())), None)

    def begin_cycle(self) -> None:
        self._due, self._asked = {}, set()

    def send(self) -> None:
        self._outcomes = {key: box for key, box in self._outcomes.items() if key in self._asked}
        for key, call in self._due.items():
            self._start(call, self._outcomes.setdefault(key, []))

    def _start(self, call: Callable[[], str | bytes], box: list[Outcome]) -> None:
        def work() -> None:
            try:
                box.append(call())
            except PoolError as error:
                box.append(error)
            except Exception as error:
                _log.exception("an errand of the node loop failed")
                box.append(Unavailable(f"{type(error).__name__}: {error}"))
            self._wake()

        self._spawn(work)
