from zoneinfo import ZoneInfo

import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import parse_instant_ms
from gpupool.domain.specs.parsing import parse_spec
from gpupool.policy.schedules import floor_at

OSLO = ZoneInfo("Europe/Oslo")
NIGHT = {"days": "Friday", "from": "22:00", "to": "6:00", "min": 2}
CASES = {  # 2026-03-27 is a Friday, and clocks go forward on the Sunday after it.
    "before": (NIGHT, "2026-03-27T21:59", 0, "2026-03-27T22:00"),
    "its start is inside": (NIGHT, "2026-03-27T22:00", 2, "2026-03-28T06:00"),
    "over midnight": (NIGHT, "2026-03-28T05:59", 2, "2026-03-28T06:00"),
    "its end is outside": (NIGHT, "2026-03-28T06:00", 0, "2026-04-03T22:00"),
    "by the wall clock": (NIGHT | {"days": "sat"}, "2026-03-29T05:30", 2, "2026-03-29T06:00+02:00"),
    "days around the week's end": (
        NIGHT | {"days": ["sun-tue, thu"]},
        "2026-03-27T12:00",
        0,
        "2026-03-29T22:00",
    ),
    "all day": ({"from": "00:00", "to": "24:00", "min": 1}, "2026-03-27T23:59", 1, "2026-03-28T00:00"),
    "once": (
        {"from": "2026-04-01", "to": "2026-04-01 12:00", "min": 3},
        "2026-04-01T11:00",
        3,
        "2026-04-01T12:00",
    ),
    "once, and past": ({"from": "2026-01-01", "to": "2026-01-02", "min": 3}, "2026-04-01", 0, None),
}


def spec_with(**schedules):
    endpoint = {"kind": "endpoint", "name": "e", "command": "serve", "replicas": {"min": 0, "max": 4}}
    return parse_spec(endpoint | {"schedules": schedules})


@pytest.mark.parametrize(("schedule", "now", "replicas", "until"), CASES.values(), ids=CASES)
def test_the_floor_and_when_it_changes(schedule, now, replicas, until):
    spec = spec_with(one=schedule)
    floor = floor_at(spec, OSLO, parse_instant_ms(now, OSLO))
    assert (floor.replicas, floor.until_ms) == (replicas, until and parse_instant_ms(until, OSLO))
    assert parse_spec(spec.document()) == spec


def test_the_highest_of_overlapping_schedules_holds():
    spec = spec_with(low=NIGHT, high=NIGHT | {"min": 4, "to": "23:00"})
    assert floor_at(spec, OSLO, parse_instant_ms("2026-03-27T22:30", OSLO))[:2] == (4, "high")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"days": "fir"}, "'fir' is not a day. Did you mean 'fri'?"),
        ({"days": "mon-"}, "is not a day"),
        ({"from": "9am"}, "neither a time of day"),
        ({"from": "25:00"}, "neither a time of day"),
        ({"to": "22:00"}, "covers no time"),
        ({"to": "2026-04-01"}, "both be times of day"),
        ({"from": "2026-04-01", "to": "2026-04-02"}, "`days` goes with times of day"),
        ({"from": "2026-04-02", "to": "2026-04-01", "days": None}, "before it starts"),
        ({"min": 5}, "wants 5 replicas, and `replicas` allows at most 4"),
        ({"form": "22:00"}, "unknown key 'form'. Did you mean 'from'?"),
    ],
)
def test_a_bad_schedule_is_refused_with_the_cause(change, words):
    with pytest.raises(InvalidInput) as refusal:
        spec_with(one=NIGHT | change)
    assert words in refusal.value.message
