"""Calls that can hang on one node, made in the background so that the loop never waits for them."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm.commands import Refused

_WORKERS = 16
_RETRY_AFTER_S = 0.5

_log = logging.getLogger(__name__)

_Key = tuple[str, str]
"""A run's id, and what the errand is."""


class Errands:
    """Each is sent for again in every cycle until it has had its effect, so a failure needs no handling."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._executor = ThreadPoolExecutor(_WORKERS, "slurm-errand")
        self._lock = threading.Lock()
        self._not_before: dict[_Key, float] = {}
        self._succeeded: set[_Key] = set()

    def send(self, run_id: str, what: str, call: Callable[[], object], once: bool = True) -> bool:
        """True if it has succeeded before."""
        key = run_id, what
        with self._lock:
            has_succeeded = key in self._succeeded
            if not (once and has_succeeded) and self._not_before.get(key, 0) <= time.monotonic():
                self._not_before[key] = float("inf")
                self._executor.submit(self._run, key, call)
        return has_succeeded

    def forget(self, run_id: str) -> None:
        with self._lock:
            self._not_before = {key: at for key, at in self._not_before.items() if key[0] != run_id}
            self._succeeded = {key for key in self._succeeded if key[0] != run_id}

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _run(self, key: _Key, call: Callable[[], object]) -> None:
        has_succeeded = False
        try:
            call()
            has_succeeded = True
        except (Refused, Unavailable) as error:
            _log.info("%s of %s: %s", key[1], key[0], error.message)
        finally:
            with self._lock:
                if key in self._not_before:
                    self._not_before[key] = time.monotonic() + _RETRY_AFTER_S
                    self._succeeded.update([key] if has_succeeded else [])
        if has_succeeded:
            self._wake()
