"""Turns samples into sums once the ledger says whose they are, and keeps both from growing."""

import threading
import time

from gpupool.control.pool import Pool
from gpupool.control.telemetry.intake import Intake
from gpupool.domain.units import DAY_MS, SECOND_MS
from gpupool.ledger.measures.effort import day_start_ms, merge_to_days
from gpupool.ledger.measures.settling import Tenures

MAX_SAMPLES = 500_000
QUARTERS_KEPT_MS = 3 * DAY_MS

_LOOP_LAG_MS = SECOND_MS
_ACCOUNTING_LAG_MS = 6 * SECOND_MS
"""Slurm writes a job's start to its database up to five seconds late."""
_ROWS_A_TRANSACTION = 500
"""The control loop waits for each."""
_REST_S = 0.5


class Settler:
    def __init__(self, pool: Pool, intake: Intake) -> None:
        self._pool = pool
        self._intake = intake
        self._store = pool.store.readings
        self._lock = threading.RLock()
        self._rested_s = 0.0
        self._dropped = 0

    def settle(self) -> None:
        with self._lock:
            began_s, until_ms = time.monotonic(), self._known_until_ms()
            ids, since_ms = self._store.unsettled(until_ms)
            if not ids:
                return
            tenures = Tenures(self._store.spans_since(since_ms), since_ms, until_ms)
            for first in range(0, len(ids), _ROWS_A_TRANSACTION):
                batch = ids[first : first + _ROWS_A_TRANSACTION]
                self._store.settle(batch, tenures.settle(self._store.samples(batch)))
            self._dropped = 0
            self._rested_s = time.monotonic() + max(_REST_S, 20 * (time.monotonic() - began_s))

    def settle_if_rested(self) -> None:
        """For what is asked over and over. It waits for no other round, and takes a twentieth of the time."""
        if self._intake.clocks and time.monotonic() >= self._rested_s and self._lock.acquire(blocking=False):
            try:
                self._rested_s = time.monotonic() + _REST_S
                self.settle()
            finally:
                self._lock.release()

    def keep_up(self) -> list[str]:
        """Returns what was lost."""
        with self._lock:
            self.settle()
            self._dropped += self._store.keep_newest_samples(MAX_SAMPLES)
        while self._merge_some():
            pass
        lost = f"{self._dropped:,} old GPU readings were dropped: the ledger has yet to say whose they were"
        return [lost] if self._dropped else []

    def _merge_some(self) -> bool:
        zone = self._pool.spec.zone
        before_ms = day_start_ms(self._pool.clock() - QUARTERS_KEPT_MS, zone)
        with self._lock:
            if quarters := self._store.oldest_quarters(before_ms, _ROWS_A_TRANSACTION):
                self._store.merge([stretch for stretch, _ in quarters], merge_to_days(quarters, zone))
        return bool(quarters)

    def _known_until_ms(self) -> int:
        pool = self._pool
        with pool.reading():
            watched_ms = (pool.observed_ms or 0) if pool.engine_problem else pool.now_ms - _LOOP_LAG_MS
            return min(watched_ms, pool.history_ms - _ACCOUNTING_LAG_MS) if pool.is_on_cluster else watched_ms
