"""What endpoints and keys have served, as the API and the Python client give it. Fields are only added."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class Percentiles:
    """Each is at most 9% too high, and at least 1 ms."""

    count: int
    mean_s: float
    p50_s: float
    p90_s: float
    p95_s: float
    p99_s: float


@dataclass(frozen=True, kw_only=True)
class TrafficInfo:
    """An endpoint's recent traffic through all gateways. None was not measured."""

    window_s: float | None = None
    """Five minutes, or less since the endpoint or the control plane started. None without a gateway."""
    requests: int | None = None
    """Those that ended in the window, refused ones included."""
    errors: int | None = None
    """Answered with a 5xx, or cut by the replica."""
    refused: int | None = None
    """Answered with a 4xx, such as 429."""
    cancelled: int | None = None
    """Their clients left."""
    retries: int | None = None
    requests_per_s: float | None = None
    errors_per_s: float | None = None
    error_share: float | None = None
    """From 0 to 1, of `requests`, like the next."""
    refused_share: float | None = None
    input_tokens_per_s: float | None = None
    output_tokens_per_s: float | None = None
    in_flight: int | None = None
    """At this moment, like the next. None while no gateway is connected."""
    queued: int | None = None
    queue_wait: Percentiles | None = None
    """From admission until a replica was chosen."""
    first_token: Percentiles | None = None
    """From admission to the first byte of a streamed 2xx answer's body."""
    latency: Percentiles | None = None
    """From admission to the end of a whole 2xx answer."""


@dataclass(frozen=True, kw_only=True)
class KeyUsage:
    """Since the key was made. Requests that the gateway did not admit are not counted."""

    requests: int = 0
    errors: int = 0
    estimated_requests: int = 0
    """Their tokens were counted from events, since the replica gave no usage."""
    input_tokens: int = 0
    output_tokens: int = 0
    last_used_at: datetime | None = None
