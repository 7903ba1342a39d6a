"""Times how long it takes until the scheduler has bound pods, as a watch of the API server sees it."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from lightkube.models.core_v1 import Pod

from gpupool.engines.kubernetes.api import Api
from gpupool.engines.kubernetes.mirror import Mirror

CLIENTS = 16
_PATIENCE_S = 1800


class Bindings:
    def __init__(self, api: Api) -> None:
        self._bound: set[str] = set()
        self._news = threading.Condition()
        self._mirror = Mirror(api, Pod, "pods", self, lambda: None)

    def take_all(self, found: list[Pod], version: int) -> None:
        for pod in found:
            self.take(pod, is_gone=False)

    def take(self, one: Pod, is_gone: bool) -> None:
        if one.spec.nodeName:
            with self._news:
                self._bound.add(one.metadata.uid)
                self._news.notify_all()

    def seconds_for(self, count: int, requests: list[Callable[[], object]]) -> float:
        """From the first request until `count` more pods are bound."""
        goal, began = len(self._bound) + count, time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as clients:
            answers = [clients.submit(request) for request in requests]
            while True:
                with self._news:
                    if self._news.wait_for(lambda: len(self._bound) >= goal, 1):
                        return time.monotonic() - began
                if failure := next(filter(None, (one.exception() for one in answers if one.done())), None):
                    raise failure
                if time.monotonic() - began > _PATIENCE_S:
                    raise TimeoutError(f"{goal - len(self._bound)} of {count} pods were not bound")

    def close(self) -> None:
        self._mirror.close()
