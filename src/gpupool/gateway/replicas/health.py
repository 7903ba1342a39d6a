"""Whether a replica that its runner calls ready also answers requests."""

import asyncio
from collections.abc import Callable

from gpupool.gateway import limits


class Health:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.successes = 0
        self.doubts = 0
        """Failures since the last success, whoever was at fault."""
        self.strikes = 0
        """Those of them that were its own."""
        self.is_set_aside = False
        self.is_due_a_trial = False
        self.is_reported = False
        self._trial_interval_s = limits.FIRST_TRIAL_S
        self._on_change = on_change
        self._trial_timer: asyncio.TimerHandle | None = None
        self._report_timer: asyncio.TimerHandle | None = None

    def succeed(self) -> None:
        self.successes += 1
        if self.doubts or self.strikes or self.successes == 1:
            is_news = self.strikes or self.successes == 1
            self._clear()
            if is_news:
                self._on_change()

    def strike(self, may_be_set_aside: bool, was_silent: bool) -> None:
        """A failure that is known to be the replica's own."""
        self.strikes += 1
        if self.strikes == 1:
            self._on_change()
        if self.strikes < limits.FAILURES_UNTIL_SET_ASIDE or self.is_set_aside or not may_be_set_aside:
            return
        self.is_set_aside = True
        delay_s = limits.REPORT_SILENT_AFTER_S if was_silent else limits.REPORT_FAILING_AFTER_S
        self._report_timer = asyncio.get_running_loop().call_later(delay_s, self._report)
        self.plan_trial(backs_off=False)
        self._on_change()

    def plan_trial(self, backs_off: bool) -> None:
        if not self.is_set_aside:
            return
        if backs_off:
            self._trial_interval_s = min(2 * self._trial_interval_s, limits.LONGEST_TRIAL_INTERVAL_S)
        if self._trial_timer:
            self._trial_timer.cancel()
        self._trial_timer = asyncio.get_running_loop().call_later(self._trial_interval_s, self._allow_trial)

    def excuse(self) -> None:
        """It has died or is leaving, which explains its latest failures, but not those already reported."""
        if not self.is_reported:
            self._clear()

    def _clear(self) -> None:
        self.doubts = self.strikes = 0
        self.is_set_aside = self.is_due_a_trial = self.is_reported = False
        self._trial_interval_s = limits.FIRST_TRIAL_S
        for timer in (self._trial_timer, self._report_timer):
            if timer:
                timer.cancel()

    def _allow_trial(self) -> None:
        self.is_due_a_trial = True
        self._on_change()

    def _report(self) -> None:
        self.is_reported = True
        self._on_change()
