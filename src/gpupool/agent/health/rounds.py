"""Makes one watch look again and again, on a thread that nothing waits for: any look may never return."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gpupool.agent.health.watch import UNTIL_TOLD, Watch
from gpupool.health.sightings import Findings

_OVERDUE_S = 120.0

_log = logging.getLogger(__name__)


class _Look(NamedTuple):
    boot_id: str
    findings: Findings
    ended_s: float


class Rounds:
    def __init__(
        self, what: str, make_watch: Callable[[], Watch], every_s: float, tell: Callable[[], None]
    ) -> None:
        """`tell` is called when the findings have changed."""
        self._what, self._make_watch, self._every_s, self._tell = what, make_watch, every_s, tell
        self._boot_id = ""
        self._expected = UNTIL_TOLD
        self._last = _Look("", Findings(), 0.0)
        self._is_due, self._is_closed = threading.Event(), False
        threading.Thread(target=self._run, name=f"checks of {what}", daemon=True).start()

    def begin_boot(self, boot_id: str) -> None:
        self._boot_id = boot_id
        self._is_due.set()

    def expect(self, expected: Mapping[str, int]) -> None:
        if expected != self._expected:
            self._expected = expected
            self._is_due.set()

    def has_looked(self, boot_id: str) -> bool:
        return self._last.boot_id == boot_id

    def findings(self, boot_id: str) -> Findings:
        """Never those of another boot."""
        last = self._last
        if last.boot_id != boot_id:
            return Findings(blind=(f"the first check of {self._what} has not ended yet",))
        if time.monotonic() - last.ended_s > self._every_s + _OVERDUE_S:
            return last.findings._replace(blind=(f"the check of {self._what} is stuck",))
        return last.findings

    def close(self) -> None:
        self._is_closed = True
        self._is_due.set()

    def _run(self) -> None:
        self._is_due.wait()
        while not self._is_closed:
            boot_id, watch = self._boot_id, self._make_watch()
            while not self._is_closed and boot_id == self._boot_id:
                began_s = time.monotonic()
                self._look(watch, boot_id)
                self._is_due.wait(began_s + self._every_s - time.monotonic())
            watch.close()

    def _look(self, watch: Watch, boot_id: str) -> None:
        self._is_due.clear()
        before = self._last
        try:
            findings = watch.look(self._expected)
        except Exception as error:  # the node is then unknown, and the next look may succeed
            earlier = before.findings if before.boot_id == boot_id else Findings()
            findings = earlier._replace(blind=(f"the check of {self._what} failed: {error}",))
            if findings != earlier:
                _log.warning("%s", *findings.blind, exc_info=not isinstance(error, OSError))
        if self._is_closed or boot_id != self._boot_id:
            self._is_due.set()
            return
        self._last = _Look(boot_id, findings, time.monotonic())
        if _gist(self._last) != _gist(before):
            self._tell()


def _gist(look: _Look) -> object:
    """New evidence for the same condition waits for the heartbeat."""
    conditions, blind, hardware = look.findings
    return look.boot_id, {one.symptom[:2] for one in conditions}, blind, hardware
