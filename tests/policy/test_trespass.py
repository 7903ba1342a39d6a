import pytest

from gpupool.domain.wire.readings import GpuProcess
from gpupool.policy.trespass import LEAVING_MS, Origin, is_stranger

LONG_MS = 10 * LEAVING_MS
CASES = {
    "from outside": ({}, Origin.OUTSIDE, 0, True),
    "from before the block": ({}, Origin.OUTSIDE, -1, False),
    "not traced": ({"is_traced": False}, Origin.OUTSIDE, LONG_MS, False),
    "its own": ({}, Origin.GUARANTEE, LONG_MS, False),
    "another job's": ({}, Origin.LIVE_WORK, 0, True),
    "a victim that is leaving": ({}, Origin.ENDED_WORK, LEAVING_MS - 1, False),
    "a victim that stays": ({}, Origin.ENDED_WORK, LEAVING_MS, True),
    "a daemon": ({"name": "/usr/bin/nv-hostengine", "unix_user": "root"}, Origin.OUTSIDE, LONG_MS, False),
    "a daemon's short name": (
        {"name": "nvidia-persiste", "unix_user": "root"},
        Origin.OUTSIDE,
        LONG_MS,
        False,
    ),
    "the MPS server": ({"name": "nvidia-cuda-mps-server"}, Origin.OUTSIDE, LONG_MS, False),
    "a user's program of a daemon's name": ({"name": "nv-hostengine"}, Origin.OUTSIDE, LONG_MS, True),
    "root's own program": ({"unix_user": "root"}, Origin.OUTSIDE, LONG_MS, True),
}


@pytest.mark.parametrize(("process", "origin", "block_age_ms", "verdict"), CASES.values(), ids=CASES)
def test_who_is_a_stranger(process, origin, block_age_ms, verdict):
    usual = {"pid": 7, "name": "python", "unix_user": "bob", "is_traced": True}
    assert is_stranger(GpuProcess(**usual | process), origin, block_age_ms) is verdict
