"""The live endpoints for Prometheus. Each has the same series, whatever its callers and replicas do."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from gpupool.control.pool import Pool
from gpupool.control.traffic.service import Traffic
from gpupool.control.views.workload_views import workload_info
from gpupool.domain.views.pool import WorkloadInfo
from gpupool.domain.wire.traffic import STEPS_PER_DOUBLING, Pulse, Timings, end_of_step_ms

_LABELS = ("project", "endpoint")
_STATUSES = ("2xx", "3xx", "429", "499", "4xx", "502", "503", "5xx")
"""Those of the gateway's own making, and the classes of all others."""
_DOUBLINGS = 20
_BOUNDS = [*(str(end_of_step_ms(one * STEPS_PER_DOUBLING) / 1000) for one in range(_DOUBLINGS)), "+Inf"]
_TIMINGS = {
    "queue_wait": "From admission until a replica was chosen, or the request left the queue.",
    "first_token": "From admission to the first byte of a streamed 2xx answer's body.",
    "latency": "From admission to the end of a whole 2xx answer.",
}

_Totals = Sequence[tuple[tuple[str, str], Pulse]]


def live_endpoints(pool: Pool) -> list[WorkloadInfo]:
    return [workload_info(pool, pool.workloads[endpoint_id]) for endpoint_id in pool.endpoint_ids]


def endpoint_families(endpoints: Sequence[WorkloadInfo], traffic: Traffic) -> Iterator[Metric]:
    for name, meaning in (
        ("replicas", "Those that it should have."),
        ("ready_replicas", "Those that serve."),
    ):
        gauge = GaugeMetricFamily(f"gpupool_endpoint_{name}", meaning, labels=_LABELS)
        for one in endpoints:
            gauge.add_metric((one.project, one.name), getattr(one, name))
        yield gauge
    watched = endpoints if traffic.has_watched() else ()
    totals = [((one.project, one.name), traffic.meter.ever(one.id)) for one in watched]
    for name, meaning in (("in_flight", "Requests at a replica."), ("queued", "Requests that wait for one.")):
        gauge = GaugeMetricFamily(f"gpupool_endpoint_{name}_requests", meaning, labels=_LABELS)
        for labels, total in totals if traffic.has_gateway() else ():
            gauge.add_metric(labels, getattr(total, name))
        yield gauge
    yield from _counters(totals)
    for name, meaning in _TIMINGS.items():
        histogram = HistogramMetricFamily(f"gpupool_endpoint_{name}_seconds", meaning, labels=_LABELS)
        for labels, total in totals:
            timings: Timings = getattr(total, name)
            histogram.add_metric(labels, _buckets(timings), timings.total_ms / 1000)
        yield histogram


def _counters(totals: _Totals) -> Iterator[Metric]:
    def counter(name: str, meaning: str, label: str, split: Callable[[Pulse], dict[str, int]]) -> Metric:
        family = CounterMetricFamily(f"gpupool_endpoint_{name}", meaning, labels=(*_LABELS, label))
        for labels, total in totals:
            for value, count in split(total).items():
                family.add_metric((*labels, value), count)
        return family

    yield counter("requests", "Requests that have ended, refused ones included.", "status", _by_status)
    yield counter("tokens", "Tokens of the requests that have ended.", "direction", _by_direction)
    retries = CounterMetricFamily("gpupool_endpoint_retries", "Tries on another replica.", labels=_LABELS)
    for labels, total in totals:
        retries.add_metric(labels, total.retries)
    yield retries


def _by_status(total: Pulse) -> dict[str, int]:
    """Each begins at 0, or `rate` would miss its first request."""
    counts = dict.fromkeys(_STATUSES, 0)
    for status, count in total.statuses.items():
        counts[str(status) if str(status) in counts else f"{min(max(status // 100, 2), 5)}xx"] += count
    return counts


def _by_direction(total: Pulse) -> dict[str, int]:
    return {"input": total.input_tokens, "output": total.output_tokens}


def _buckets(timings: Timings) -> list[tuple[str, float]]:
    counts = [0] * len(_BOUNDS)
    for step, count in timings.steps.items():
        counts[min(-(-step // STEPS_PER_DOUBLING), _DOUBLINGS)] += count
    return list(zip(_BOUNDS, accumulate(counts), strict=True))
