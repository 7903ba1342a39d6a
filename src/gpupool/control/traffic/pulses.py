"""Checking and adding up pulses, and reading figures off their sum."""

import math
from bisect import bisect_left
from itertools import accumulate

from gpupool.domain.units import DAY_MS
from gpupool.domain.views.traffic import Percentiles, TrafficInfo
from gpupool.domain.wire.traffic import Pulse, Timings, end_of_step_ms, step_of

CLIENT_LEFT = 499

_LAST_STEP = step_of(DAY_MS)
"""Longer durations count here, which bounds a histogram's size."""


def is_sound(pulse: Pulse) -> bool:
    """It comes from another process."""
    amounts: list[float] = [pulse.retries, pulse.input_tokens, pulse.output_tokens]
    amounts += [pulse.in_flight, pulse.queued, *pulse.statuses.values()]
    for timings in _timings_of(pulse):
        amounts += [timings.total_ms, *timings.steps, *timings.steps.values()]
    return all(0 <= one < 2**53 for one in amounts) and all(100 <= one <= 999 for one in pulse.statuses)


def add(total: Pulse, pulse: Pulse) -> None:
    """What has happened. What is in flight or queued does not add up over time."""
    for status, count in pulse.statuses.items():
        total.statuses[status] = total.statuses.get(status, 0) + count
    total.retries += pulse.retries
    total.input_tokens += pulse.input_tokens
    total.output_tokens += pulse.output_tokens
    for whole, part in zip(_timings_of(total), _timings_of(pulse), strict=True):
        whole.total_ms += part.total_ms
        for step, count in part.steps.items():
            kept = min(step, _LAST_STEP)
            whole.steps[kept] = whole.steps.get(kept, 0) + count


def errors_in(statuses: dict[int, int]) -> int:
    return sum(count for status, count in statuses.items() if status >= 500)


def figures(total: Pulse, window_s: float) -> TrafficInfo:
    statuses = total.statuses
    requests, cancelled = sum(statuses.values()), statuses.get(CLIENT_LEFT, 0)
    errors = errors_in(statuses)
    refused = sum(count for status, count in statuses.items() if 400 <= status < CLIENT_LEFT)
    return TrafficInfo(
        window_s=window_s,
        requests=requests,
        errors=errors,
        refused=refused,
        cancelled=cancelled,
        retries=total.retries,
        requests_per_s=requests / window_s,
        errors_per_s=errors / window_s,
        error_share=errors / requests if requests else None,
        refused_share=refused / requests if requests else None,
        input_tokens_per_s=total.input_tokens / window_s,
        output_tokens_per_s=total.output_tokens / window_s,
        in_flight=total.in_flight,
        queued=total.queued,
        queue_wait=_percentiles(total.queue_wait),
        first_token=_percentiles(total.first_token),
        latency=_percentiles(total.latency),
    )


def _timings_of(pulse: Pulse) -> tuple[Timings, Timings, Timings]:
    return pulse.queue_wait, pulse.first_token, pulse.latency


def _percentiles(timings: Timings) -> Percentiles | None:
    steps = sorted(timings.steps)
    reached = list(accumulate(timings.steps[step] for step in steps))
    if not reached or not (count := reached[-1]):
        return None
    ranks = (math.ceil(count * percent / 100) for percent in (50, 90, 95, 99))
    p50, p90, p95, p99 = (end_of_step_ms(steps[bisect_left(reached, rank)]) / 1000 for rank in ranks)
    mean_s = timings.total_ms / count / 1000
    return Percentiles(count=count, mean_s=mean_s, p50_s=p50, p90_s=p90, p95_s=p95, p99_s=p99)
