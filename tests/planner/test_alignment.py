"""Records of different times and lengths, and the warnings where a history misleads."""

import pytest

from tests.planner.tables import DEMAND, JOBS, WEEK, at, by_day, by_night, hourly, job


def on_tuesdays(hour):
    return 16 if hour // 24 % 7 == 1 else 0


def alignments(made):
    return [source["alignment"] for source in made["sources"]]


@pytest.mark.parametrize("first", [WEEK, 10 * WEEK + 72, -52 * WEEK - 30])
def test_a_week_of_another_time_keeps_its_weekdays(plan, first):
    here = plan.write("here.csv", DEMAND, hourly(on_tuesdays))
    same = plan(here, plan.write("same.csv", DEMAND, hourly(on_tuesdays, first=first)))
    assert (same.sizes("peak"), same["days"], same.only["mean_gpus"]) == ((32, 32), 7, pytest.approx(32 / 7))
    assert "keeps its weekdays and hours" in " ".join(alignments(same))
    assert same.warns("had to be moved")
    other = plan.write("other.csv", DEMAND, hourly(lambda hour: on_tuesdays(hour - 24), first=first))
    assert plan(here, other).sizes("peak") == (32, 16)


def test_jobs_of_another_month_are_laid_over_the_others(plan):
    files = [
        plan.write(f"{first}.csv", JOBS, [job(first + 24 * day, 12, 8) for day in range(14)])
        for first in (0, 9 * WEEK)
    ]
    assert plan(*files, "--max-wait", "0").sizes("replay") == (16, 16)


def test_a_shorter_series_is_repeated_in_step_with_the_days(plan):
    day = plan.write("day.csv", DEMAND, hourly(by_day, 4 * WEEK))
    made = plan(day, plan.write("night.csv", DEMAND, hourly(by_night, 60, first=100)))
    assert (made.sizes("peak"), made.only["mean_gpus"]) == ((32, 16), 16)
    assert alignments(made) == ["as recorded", "repeated every 2 days"]
    assert made["hours"][1]["gpu_hours"] == sum(map(by_night, range(100, 160)))


def test_repeating_whole_weeks_keeps_a_peak_in_the_days_left_over(plan):
    long = plan.write("long.csv", DEMAND, hourly(lambda hour: 1, 6 * WEEK))
    for hour_of_peak in (5, 230):
        rows = [(at(hour), 50 if hour == hour_of_peak else 2) for hour in range(240)]
        assert plan(long, plan.write("short.csv", DEMAND, rows), "--method", "peak").sizes("peak") == (51, 51)


def test_a_trace_without_dates_begins_with_the_dated_one(plan):
    undated = plan.write("trace.csv", JOBS, [(3600 * hour, 3600, 8) for hour in (0, 23)])
    made = plan(plan.write("night.csv", DEMAND, hourly(by_night)), undated)
    assert (made.sizes("peak"), made["start"]) == ((24, 24), "2026-03-02T00:00:00Z")
    assert alignments(made)[1] == "moved to begin with the longest record, and repeated every 1 day"
    assert (made.teams["trace"]["jobs"], plan(undated)["start"]) == (14, None)


def test_jobs_of_the_same_time_are_never_repeated_but_a_short_record_is_named(plan):
    long = plan.write("long.csv", JOBS, [job(24 * day, 1, 8) for day in range(30)])
    made = plan(long, plan.write("short.csv", JOBS, [job(24 * day + 5, 1, 8) for day in range(3)]))
    assert (alignments(made), made.teams["short"]["jobs"]) == (["as recorded"] * 2, 3)
    assert made.warns("less is on record of short")


def test_one_pools_files_follow_each_other(plan):
    files = [plan.write(f"{first}.csv", f"{JOBS},pool", [job(first, 100, 8, "p")]) for first in (0, 4 * WEEK)]
    assert plan(*files).sizes("peak") == (8, 8)


def test_a_good_history_has_no_warning(plan):
    def wave(offset):
        return hourly(lambda hour: 8 + (hour + offset) % 24, 4 * WEEK)

    assert plan(plan.write("a.csv", DEMAND, wave(0)), plan.write("b.csv", DEMAND, wave(12)))["warnings"] == []


HOURS = [hour for hour in range(5 * WEEK) if not WEEK <= hour < WEEK + 72]


@pytest.mark.parametrize(
    ("header", "rows", "warning"),
    [
        (DEMAND, hourly(by_day, 48), "the history is short: 2 days"),
        (DEMAND, [(at(hour), hour % 24) for hour in HOURS], "gaps in the records of a (3 days)"),
        (DEMAND, hourly(lambda hour: "" if 5 <= hour < 9 else hour), "gaps in the records of a (4 hours)"),
        (JOBS, [job(hour, 1, 1) for hour in HOURS], "gaps in the records of a (3 days)"),
        ("time,requests_per_s", [(at(hour), 5) for hour in HOURS], "gaps in the records of a (3 days)"),
        ("time,requests_per_s", hourly(lambda hour: 5 * (hour not in (7, 8))), "records of a (2 hours)"),
        (JOBS, [job(0, 1, 1)], "the saving by peak is an upper bound"),
        ("start,duration,gpus", [job(0, 1, 1)], "no submission times"),
        (DEMAND, hourly(lambda hour: min(hour % 24, 16)), "capped by today's capacity in a"),
        (f"{DEMAND},pending_gpus", [(at(hour), hour, 2) for hour in range(9)], "waited for 18 GPU-hours"),
        (JOBS, [job(0, 1, 9)], "adds 11.1% to the jobs' GPU-hours"),
        (
            f"{JOBS},priority",
            [job(0, 1, 1, "gold"), job(0, 1, 1, "low")],
            "priorities gold are replayed as normal",
        ),
        (JOBS, [job(0, 0.25, 8)] * 4, "smaller than the mean use"),
        (
            JOBS,
            [job(0, 50, 8), job(1, 1, 8), *(job(60 + hour, 1, 8) for hour in range(40))],
            "wait up to 2 days",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_misleads_is_named(plan, header, rows, warning):
    made = plan(plan.write("a.csv", header, rows), "--replica-throughput", "1")
    assert made.warns(warning), made["warnings"]
