"""Waits for a cloud's slow operations."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from gpupool.domain.errors import Unavailable

_Found = TypeVar("_Found")


@dataclass(frozen=True, slots=True)
class Patience:
    poll_s: float = 3.0
    timeout_s: float = 1800.0

    def until(self, what: str, look: Callable[[], _Found | None]) -> _Found:
        """A look that is throttled or lost is only taken again."""
        ends_s, trouble = time.monotonic() + self.timeout_s, ""
        while True:
            try:
                if (found := look()) is not None:
                    return found
            except Unavailable as error:
                trouble = f": {error.message}"
            if time.monotonic() >= ends_s:
                raise Unavailable(f"{what} has not ended in {self.timeout_s:g} s{trouble}")
            time.sleep(self.poll_s)
