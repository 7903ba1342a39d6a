"""What reports derive or put into words."""

from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import pytest

from gpupool.reports import wording
from gpupool.reports.usage.breakdowns import breakdowns, idle_cost
from gpupool.reports.usage.headlines import headlines
from gpupool.reports.usage.timeline import steps, suitable_unit
from tests.reports import samples
from tests.reports.samples import OSLO, commitment, hours, row


def said(sample):
    return {one.title: (one.figures, one.sentence) for one in headlines(sample.report, {})}


def test_idle_hours_are_priced_by_commitment_and_without_overhead():
    assert round(idle_cost(samples.spread().report, samples.spread())["USD"], 2) == Decimal("13230.00")
    rows = [
        row(100, price="1", busy=0, commitment="cheap"),
        row(100, price="9", busy=1, commitment="dear"),
        row(100, busy=0, commitment="uncommitted"),
    ]
    sample = samples.sample(rows, contract_cost={"USD": Decimal(1000)})
    assert idle_cost(sample.report, sample) == {"USD": pytest.approx(Decimal(90))}


def test_no_query_is_made_that_can_add_nothing():
    sample = samples.job_files()
    report = sample(["user"])
    sample.asked.clear()
    assert (list(breakdowns(report, sample)), idle_cost(report, sample)) == (["project", "user"], {})
    assert sample.asked == [["team"], ["project"]]


def test_job_files_that_name_several_pools_are_broken_down_by_pool():
    sample = samples.sample([row(1, pool="east"), row(2, pool="west")])
    assert len(sample.report.pools) == 1
    assert "pool" in breakdowns(sample(["pool"]), sample)


def test_a_missed_notice_date_does_not_hide_the_next_one():
    found = said(samples.two_currencies())
    assert found["Next renewal"][0] == ["15 Nov 2026"]
    assert found["Next renewal"][1].endswith("ends in 41 days. Its notice date, 15 Sep 2026, has passed.")
    assert found["Next notice date"] == (
        ["1 Nov 2026"],
        "Notice on h100-2026 (research), 64 h100 GPUs, is due in 27 days.",
    )


def test_an_ended_commitment_is_not_up_for_renewal():
    ended = commitment("old", 1, "1", hours(free=720), state="ended", days_to_renewal=-3)
    assert "Next renewal" not in said(samples.sample([], [ended]))


def test_hours_that_were_not_observed_are_neither_used_nor_wasted():
    found = said(samples.sample([], [commitment("h100", 1, "1", hours(unknown=720))]))
    assert found["Used"][0] == found["Cost of unused hours"][0] == []
    assert said(samples.live())["Cost of unused hours"][1].endswith(
        "The 2,080 that were not observed may add to this."
    )


def test_a_cost_says_what_it_leaves_out():
    live = samples.live()
    beyond = live.but(gpu_hours=live.report.gpu_hours | {"total": 46580.0, "used": 30500.0})
    assert said(beyond)["Cost of the period"][1].endswith("It leaves out 500 GPU-hours that have no price.")
    assert said(samples.sample([row(5)], [], [("power", "9")]))["Cost of the period"][1].startswith(
        "Other costs only."
    )


@pytest.mark.parametrize("unit", ["day", "week", "month"])
def test_steps_add_up_to_the_period_across_clock_changes(unit):
    start, end = datetime(2026, 3, 11, tzinfo=OSLO), datetime(2026, 7, 9, tzinfo=OSLO)
    one = commitment("h100", 2, "1", hours(used=900, free=100), end=datetime(2026, 5, 1, 12, tzinfo=OSLO))
    report = samples.sample([row(900)], [one], start=start, end=end).report
    found = steps(report, unit)
    assert suitable_unit(report) == "week"
    assert sum(step.hours for step in found) == 120 * 24 - 1
    assert sum(step.committed_gpu_hours for step in found) == 2 * (51 * 24 - 1 + 12)
    assert sum(step.gpu_hours["used"] for step in found) == pytest.approx(900)
    assert found[0].first_day == date(2026, 3, {"day": 11, "week": 9, "month": 1}[unit])


def test_a_day_without_readings_is_unmeasured_and_not_idle():
    report = samples.live().report
    day = replace(report.days[0], busy_gpu_hours=None, idle_gpu_hours=None)
    [step] = steps(replace(report, days=[day]), "day")
    assert (step.has_no_readings, step.gpu_hours["unmeasured"]) == (True, 1000)


def test_rounding_never_turns_some_into_none_or_all():
    assert [wording.hours_writer(5000)(amount) for amount in (None, 0, 0.01, 1234.56)] == [
        "unknown",
        "0.0",
        "<0.1",
        "1,234.6",
    ]
    assert [wording.percent(share) for share in (0, 1e-5, 0.99999, 1)] == [
        "0.0%",
        "<0.1%",
        ">99.9%",
        "100.0%",
    ]


def test_a_period_names_its_last_day_only_if_that_is_whole():
    first, second = datetime(2026, 3, 1, tzinfo=OSLO), datetime(2026, 3, 2, tzinfo=OSLO)
    assert wording.period_name(first, second) == "1 Mar 2026"
    assert wording.period_name(first, second.replace(hour=9)) == "1 Mar 2026 00:00 to 2 Mar 2026 09:00"
