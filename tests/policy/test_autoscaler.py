import pytest

from gpupool.domain.specs.parsing import parse_spec
from gpupool.policy.autoscaler import Autoscaler

SCALING = {"replicas": {"min": 1, "max": 4}, "target_concurrency": 10, "scale_down_after": "60s"}
SPEC = parse_spec({"kind": "endpoint", "name": "e", "command": "serve", **SCALING})
CASES = {
    "up at once, within max": [(0, 0, 1), (1, 11, 2), (2, 999, 4)],
    "down only after a quiet spell": [(0, 40, 4), (10, 0, 4), (69, 0, 4), (70, 0, 1)],
    "down in the steps that the load took": [(0, 40, 4), (10, 20, 4), (30, 0, 4), (70, 0, 2), (90, 0, 1)],
    "a new peak starts the wait again": [
        (0, 40, 4),
        (1, 0, 4),
        (50, 40, 4),
        (51, 0, 4),
        (110, 0, 4),
        (111, 0, 1),
    ],
    "never down while the load is unknown": [
        (0, 40, 4),
        (1, 0, 4),
        (2, None, 4),
        (500, None, 4),
        (501, 0, 4),
        (561, 0, 1),
    ],
}


@pytest.mark.parametrize("moments", CASES.values(), ids=CASES)
def test_replicas_follow_the_load(moments):
    autoscaler = Autoscaler(0)
    assert [autoscaler.wanted(SPEC, load, at_s * 1000) for at_s, load, _ in moments] == [
        n for _, _, n in moments
    ]


def test_a_restart_does_not_scale_down_early_and_says_when_it_will():
    autoscaler = Autoscaler(3)
    assert autoscaler.wanted(SPEC, 0, 5000) == 3
    assert autoscaler.next_change_ms(SPEC) == 65_000
