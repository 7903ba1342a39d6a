"""Each live endpoint's recent traffic and running totals, in memory. It never takes the pool's lock."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gpupool.control.pool import Pool
from gpupool.control.traffic import pulses
from gpupool.domain.units import MINUTE_MS, SECOND_MS
from gpupool.domain.views.traffic import TrafficInfo
from gpupool.domain.wire.traffic import Pulse

WINDOW_MS = 5 * MINUTE_MS
_SLICE_MS = 5 * SECOND_MS


@dataclass(slots=True)
class _Sums:
    ever: Pulse = field(default_factory=Pulse)
    slices: dict[int, Pulse] = field(default_factory=dict)
    """By their starts."""


class Meter:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._lock = threading.Lock()
        self._began_ms = pool.clock()
        self._sums: dict[str, _Sums] = {}
        self._open: dict[str, dict[str, tuple[int, int]]] = {}
        """In flight and queued, by gateway and endpoint id."""

    def take(self, gateway: str, by_endpoint_id: Mapping[str, Pulse]) -> None:
        live = self._pool.endpoint_ids
        taken = {key: one for key, one in by_endpoint_id.items() if key in live and pulses.is_sound(one)}
        still_open = {key: (one.in_flight, one.queued) for key, one in taken.items()}
        with self._lock:
            window = self._window()
            self._open[gateway] = still_open
            if not still_open:
                del self._open[gateway]
            for endpoint_id, pulse in taken.items():
                sums = self._sums.get(endpoint_id) or self._sums.setdefault(endpoint_id, _Sums())
                if window[-1] not in sums.slices:
                    sums.slices = {at_ms: one for at_ms, one in sums.slices.items() if at_ms in window}
                    sums.slices[window[-1]] = Pulse()
                pulses.add(sums.slices[window[-1]], pulse)
                pulses.add(sums.ever, pulse)

    def recent(self, endpoint_id: str) -> TrafficInfo:
        endpoint = self._pool.workloads.get(endpoint_id)
        if endpoint is None:
            return TrafficInfo()
        with self._lock:
            window, slices = self._window(), self._sums.get(endpoint_id, _Sums()).slices
            total = self._total(endpoint_id, (one for at_ms, one in slices.items() if at_ms in window))
        since_ms = max(window.start, self._began_ms, endpoint.submitted_ms)
        # A rate over the first few milliseconds would mean nothing.
        return pulses.figures(total, max(window.stop - 1 - since_ms, SECOND_MS) / 1000)

    def by_slice(self, endpoint_id: str) -> list[tuple[float, float] | None]:
        """Requests and errors a second in each finished slice of the window. None before it was watched."""
        endpoint = self._pool.workloads.get(endpoint_id)
        since_ms = max(self._began_ms, endpoint.submitted_ms if endpoint else 0)
        with self._lock:
            slices = self._sums.get(endpoint_id, _Sums()).slices
            counts = {
                at_ms: dict(slices[at_ms].statuses) if at_ms in slices else {}
                for at_ms in self._window()[:-1]
            }
        per_s = SECOND_MS / _SLICE_MS
        return [
            (per_s * sum(statuses.values()), per_s * pulses.errors_in(statuses))
            if at_ms + _SLICE_MS > since_ms
            else None
            for at_ms, statuses in counts.items()
        ]

    def ever(self, endpoint_id: str) -> Pulse:
        """Since the control plane started."""
        with self._lock:
            sums = self._sums.get(endpoint_id, _Sums())
            return self._total(endpoint_id, [sums.ever])

    def forget_ended(self) -> None:
        live = self._pool.endpoint_ids
        with self._lock:
            self._sums = {key: sums for key, sums in self._sums.items() if key in live}

    def _window(self) -> range:
        """The starts of its slices, up to now."""
        now_ms = self._pool.clock()
        return range(now_ms - now_ms % _SLICE_MS + _SLICE_MS - WINDOW_MS, now_ms + 1, _SLICE_MS)

    def _total(self, endpoint_id: str, parts: Iterable[Pulse]) -> Pulse:
        total = Pulse()
        for part in parts:
            pulses.add(total, part)
        for by_endpoint in self._open.values():
            in_flight, queued = by_endpoint.get(endpoint_id, (0, 0))
            total.in_flight += in_flight
            total.queued += queued
        return total
