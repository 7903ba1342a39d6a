"""The soak itself is `make soak`. This shows that each of its verdicts can fail."""

from types import SimpleNamespace

import pytest

from tests.soak.verdicts import Call, Size, growth, of_jobs, of_streams

ONCE = ["a start", "a end"]


def job(**changes):
    usual = {"id": "j-1", "name": "a", "state": "succeeded", "reason": None, "restarts": 0, "evictions": 0}
    return SimpleNamespace(**usual | changes)


@pytest.mark.parametrize(
    ("jobs", "log", "breach"),
    [
        ([job()], ONCE, None),
        ([job(restarts=1, evictions=1)], ["a start", *ONCE], None),
        ([], [], "is lost"),
        ([job(), job(id="j-2")], ONCE, "exists 2 times"),
        ([job()], [*ONCE, "b start"], "does not know it"),
        ([job(state="waiting")], [], "is waiting"),
        ([job()], ["a start"], "reached its end 0 times"),
        ([job(restarts=1)], 2 * ONCE, "ran to its end 2 times"),
        ([job()], ["a start", *ONCE], "started 2 times"),
        ([job()], ["a overlap", *ONCE], "twice at once"),
    ],
)
def test_a_lost_or_doubled_job_is_found(jobs, log, breach):
    found = list(of_jobs({"a": "j-1"}, jobs, log))
    assert [breach in one for one in found] == [True] * bool(breach)


def test_only_a_dead_gateway_excuses_a_failed_stream():
    calls = [Call(0, 1, None), Call(9, 11, "cut"), Call(12, 13, None)]
    assert list(of_streams(calls, [10])) == []
    assert list(of_streams([*calls, Call(14, 15, "503")], [10])) == [
        "1 streams failed under a living gateway: 503"
    ]
    assert list(of_streams(calls[:2], [10])) == ["inference stayed down"]


@pytest.mark.parametrize(
    ("size_at", "life_s", "is_flat"),
    [
        pytest.param(lambda at_s: (100 + min(at_s, 30), 20, 9), 240, True, id="warms up"),
        pytest.param(lambda at_s: (100 + at_s / 25, 20, 9), 240, False, id="leaks 40 KiB a second"),
        pytest.param(lambda at_s: (100, 20 + at_s // 10, 9), 240, False, id="leaks files"),
        pytest.param(lambda at_s: (100, 20, 9 + at_s // 20), 240, False, id="leaks threads"),
        pytest.param(lambda at_s: (100, 20, 9), 60, False, id="is killed too often to tell"),
    ],
)
def test_kills_hide_no_leak(size_at, life_s, is_flat):
    lives = {
        pid: [Size(at_s, *size_at(at_s)) for at_s in range(length)] for pid, length in enumerate((20, life_s))
    }
    assert growth("control plane", lives, 600).is_flat == is_flat
