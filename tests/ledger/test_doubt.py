"""What a cluster has not accounted for is unknown."""

from collections import Counter

import pytest

from gpupool.ledger.hours.buckets import tally
from gpupool.ledger.record.doubt import with_doubt
from gpupool.ledger.record.facts import NodeFact, RunFact, Span

GPUS = ("n1/0", "n1/1")
SPANS = [
    Span("node/n1", 0, 60, NodeFact(GPUS, "h100", "up")),
    Span("node/n1", 60, 70, NodeFact(GPUS, "h100", "down")),
    Span("node/n1", 70, None, NodeFact(GPUS, "h100", "up")),
    Span("run/a", 10, None, RunFact(GPUS[:1], "h100", "a", "llm", "research", "ana")),
]


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ((0, 100), {"used": 90, "free": 100, "down": 10}),
        ((0, 50), {"used": 40, "free": 60, "down": 20, "unknown": 80}),
        ((20, 100), {"used": 90, "free": 70, "down": 10, "unknown": 30}),
        ((90, 0), {"down": 20, "unknown": 180}),
    ],
    ids=["all read", "the database is away", "history from before joining", "GPUs are not tracked"],
)
def test_only_accounted_time_is_used_or_free(known, expected):
    buckets = Counter()
    for line, gpu_ms in tally(list(with_doubt(SPANS, *known)), [], 0, 100, 0).items():
        buckets[line.bucket] += gpu_ms
    assert buckets == expected
