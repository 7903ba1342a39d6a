"""What a gateway tells of the traffic that it carried."""

import math
from dataclasses import dataclass, field
from typing import Protocol

STEPS_PER_DOUBLING = 8

Histogram = dict[int, int]
"""How many durations fell in each step."""


def step_of(duration_ms: float) -> int:
    """Step 0 is up to 1 ms, and each further one ends 9% later."""
    return math.ceil(math.log2(duration_ms) * STEPS_PER_DOUBLING) if duration_ms > 1 else 0


def low_load_id(endpoint_id: str) -> str:
    """What the load of low-priority keys is reported under. The endpoint's own id has production's alone."""
    return f"{endpoint_id}/low"


def end_of_step_ms(step: int) -> float:
    return float(2 ** (step / STEPS_PER_DOUBLING))


@dataclass(slots=True)
class Tally:
    """One key's admitted requests to one endpoint that ended in one minute of the clock."""

    key_id: str
    project: str
    endpoint: str
    first_ms: int
    last_ms: int
    requests: int = 0
    errors: int = 0
    """Answered with a 5xx, or cut by the replica."""
    estimated: int = 0
    """Their tokens were counted from events, since no usage came."""
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True, slots=True)
class TallyBatch:
    """Sent in order, and again until it is confirmed. Once sent, a serial's content never changes."""

    spool: str
    """Made at random with the spool, so that a gateway that lost its files may start over."""
    serial: int
    tallies: tuple[Tally, ...]


@dataclass(slots=True)
class Timings:
    steps: Histogram = field(default_factory=dict)
    total_ms: float = 0.0


@dataclass(slots=True)
class Pulse:
    """One endpoint's traffic since the pulse before, and its requests at this moment. It may be lost."""

    statuses: dict[int, int] = field(default_factory=dict)
    """Refusals included. A client that left is 499, and an answer that its replica cut is 502."""
    retries: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    queue_wait: Timings = field(default_factory=Timings)
    """From admission until a replica was chosen."""
    first_token: Timings = field(default_factory=Timings)
    """From admission to the first byte of a streamed 2xx answer's body."""
    latency: Timings = field(default_factory=Timings)
    """From admission to the end of a whole 2xx answer."""
    in_flight: int = 0
    queued: int = 0
    """Production's alone, as are the timings and every status but 2xx."""


class TrafficSink(Protocol):
    def take_pulses(self, gateway: str, by_endpoint_id: dict[str, Pulse]) -> None:
        """Never blocks. An endpoint that is left out has nothing in flight or queued at that gateway."""

    def take_tallies(self, batch: TallyBatch) -> None:
        """Returns once the batch is on disk, now or from before. Raises `Unavailable` if it cannot be."""


@dataclass(frozen=True, slots=True)
class ReplicaHealth:
    """What requests have shown of replicas, by run id."""

    answering: frozenset[str] = frozenset()
    """They have answered a request properly."""
    suspected: frozenset[str] = frozenset()
    """They have failed a request through their own fault, and answered none since."""
    failing: frozenset[str] = frozenset()
    """They have done so often enough to be set aside."""

    def __or__(self, other: "ReplicaHealth") -> "ReplicaHealth":
        return ReplicaHealth(
            self.answering | other.answering, self.suspected | other.suspected, self.failing | other.failing
        )
