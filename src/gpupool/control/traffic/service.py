"""Puts the parts together: what gateways send comes in here, and the figures go out."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from gpupool.control.chore import Chore
from gpupool.control.pool import Pool
from gpupool.control.traffic.intake import Intake
from gpupool.control.traffic.meter import Meter
from gpupool.domain.units import DAY_MS
from gpupool.domain.views.traffic import KeyUsage, TrafficInfo
from gpupool.domain.wire.traffic import Pulse, TallyBatch
from gpupool.ledger.measures.tallies import QUARTER_MS

MINUTES_KEPT_MS = DAY_MS

_TIDY_EVERY_S = 60.0
_ROWS_A_TRANSACTION = 2000
"""The control loop waits for each."""


class Traffic:
    """A `TrafficSink`. Any thread may call any method, with or without the pool's lock."""

    def __init__(self, pool: Pool, has_gateway: Callable[[], bool] = lambda: True) -> None:
        """A gateway with nothing to carry sends no pulses, so only `has_gateway` tells it from none."""
        self.has_gateway = has_gateway
        self._had_gateway = False
        self._pool = pool
        self._intake = Intake(pool)
        self.meter = Meter(pool)
        self._chore = Chore("summing old counts of requests", self.tidy, _TIDY_EVERY_S)

    def start(self) -> None:
        self._chore.start()

    def close(self) -> None:
        self._chore.close()

    def take_pulses(self, gateway: str, by_endpoint_id: dict[str, Pulse]) -> None:
        self._had_gateway = True
        self.meter.take(gateway, by_endpoint_id)

    def take_tallies(self, batch: TallyBatch) -> None:
        self._intake.take(batch)

    def has_watched(self) -> bool:
        return self._had_gateway or self.has_gateway()

    def info(self, endpoint_id: str) -> TrafficInfo:
        info = self.meter.recent(endpoint_id) if self.has_watched() else TrafficInfo()
        return info if self.has_gateway() else replace(info, in_flight=None, queued=None)

    def key_usage(self) -> Mapping[str, KeyUsage]:
        """By id. A key that was never used is left out."""
        return {
            key_id: KeyUsage(
                requests=counts.requests,
                errors=counts.errors,
                estimated_requests=counts.estimated,
                input_tokens=counts.input_tokens,
                output_tokens=counts.output_tokens,
                last_used_at=self._pool.local_time(last_ms),
            )
            for key_id, (last_ms, counts) in self._pool.store.tallies.totals_by_key().items()
        }

    def warnings(self) -> list[str]:
        return [*self._intake.warnings, *self._chore.problems]

    def tidy(self) -> list[str]:
        self.meter.forget_ended()
        before_ms = (self._pool.clock() - MINUTES_KEPT_MS) // QUARTER_MS * QUARTER_MS
        while not self._chore.is_closing and self._pool.store.tallies.fold(before_ms, _ROWS_A_TRANSACTION):
            pass
        return []
