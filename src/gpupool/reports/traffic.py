"""An endpoint's recent traffic, for `gpupool show`."""

from gpupool.domain.views.traffic import Percentiles, TrafficInfo
from gpupool.reports.wording import UNKNOWN, counted, percent, roughly


def traffic_facts(info: TrafficInfo) -> list[tuple[str, str]]:
    if info.window_s is None:
        return [("traffic", f"{UNKNOWN}: no gateway is connected")]
    window = f"in the last {_window(info.window_s)}"
    lines = [
        ("queue", _queue(info)),
        *(_rates(info, info.requests, window) if info.requests else [("requests", f"none ended {window}")]),
    ]
    timings = {"queue wait": info.queue_wait, "first token": info.first_token, "latency": info.latency}
    return lines + [(label, _spread(one)) for label, one in timings.items() if one or info.requests]


def _queue(info: TrafficInfo) -> str:
    if info.queued is None:
        return f"{UNKNOWN}: no gateway is connected"
    return f"{info.queued:,} waiting, {info.in_flight:,} in flight"


def _rates(info: TrafficInfo, requests: int, window: str) -> list[tuple[str, str]]:
    others = {"refused": info.refused, "left by the client": info.cancelled}
    others["retry" if info.retries == 1 else "retries"] = info.retries
    failures = [f"{percent(info.error_share)}, {info.errors:,} of {requests:,}"]
    failures += [f"{count:,} {what}" for what, count in others.items() if count]
    lines = [
        ("requests", f"{_rate(info.requests_per_s)}, {counted(requests, 'request')} {window}"),
        ("errors", "; ".join(failures)),
    ]
    if info.input_tokens_per_s or info.output_tokens_per_s:
        lines.append(
            ("tokens", f"{_rate(info.input_tokens_per_s)} in, {_rate(info.output_tokens_per_s)} out")
        )
    return lines


def _rate(per_s: float | None) -> str:
    return UNKNOWN if per_s is None else f"{roughly(per_s)}/s"


def _window(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def _spread(timing: Percentiles | None) -> str:
    if timing is None:
        return UNKNOWN
    points = {"p50": timing.p50_s, "p90": timing.p90_s, "p99": timing.p99_s}
    return ", ".join(f"{name} {_duration(seconds)}" for name, seconds in points.items())


def _duration(seconds: float) -> str:
    if seconds <= 0.001:
        return "<1 ms"
    return f"{roughly(seconds * 1000)} ms" if seconds < 1 else f"{roughly(seconds)} s"
