"""A pool's own record, against figures worked out from its story."""

from dataclasses import astuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpupool.domain.health.outage import PLANNED_CAUSES
from gpupool.domain.units import HOUR_MS
from gpupool.ledger.audit import audit
from tests.ledger.builders import block, books_of, contract, record, report_of
from tests.reliability.records import gpus_of, hundred_hours, job, life, reliability_of


@pytest.fixture(scope="module")
def report():
    return reliability_of(hundred_hours())


def of_one_node(*changes, until_h=20):
    return reliability_of(books_of(*life("a", *changes), until_h=until_h))


def test_the_means(report):
    assert (report.faults, report.mtbf_hours, report.mtbf_node_hours, report.mtbf_gpu_hours) == (
        2,
        50,
        100,
        400,
    )
    assert (report.mttr_hours, report.availability) == ((4 + 12) / 2, 1 - 16 / 200)


def test_the_stages_add_up_to_the_mttr(report):
    assert [(one.stage, one.repairs, one.mean_hours, one.median_hours) for one in report.stages] == [
        ("drain", 2, (1 + 6) / 2, 3.5),
        ("reboot", 1, 2 / 2, 2),
        ("replace", 1, 6 / 2, 6),
        ("test", 1, 1 / 2, 1),
    ]
    assert sum(one.mean_hours for one in report.stages) == report.mttr_hours


def test_each_cause_has_its_hours_at_the_price_of_their_own_gpus(report):
    assert [(one.cause, one.down_gpu_hours, one.redone_gpu_hours, one.cost) for one in report.causes] == [
        # Two of its GPUs were in use during the drain.
        ("ecc", 4 * 12 - 2 * 6, 0, {"EUR": 36 * 3}),
        # The job also lost two hours on the other node.
        ("xid-79", 4 * 4, 8 * 2, {"USD": (16 + 8) * 2, "EUR": 8 * 3}),
        ("maintenance", 4 * 5, 4 * 3, {"EUR": 32 * 3}),
    ]
    assert (report.lost.cost, report.planned.cost) == ({"USD": 48, "EUR": 132}, {"EUR": 96})


def test_goodput_tells_faults_from_maintenance_and_evictions(report):
    assert [astuple(one)[2:] for one in report.jobs] == [
        ("train", "user", 200, 1, 16, 0, 0, pytest.approx(0.92)),
        ("tune", "user", 40, 0, 0, 12, 4, pytest.approx(0.6)),
        ("finishing", "user", 20, 0, 0, 0, 0, 1),
    ]
    assert report.goodput == pytest.approx(1 - 32 / 260)


@pytest.mark.parametrize("cause", sorted(PLANNED_CAUSES))
def test_a_planned_outage_is_no_fault(cause):
    report = of_one_node((5, "down", cause, "test"), (7, "up"))
    assert (report.faults, report.mtbf_hours, report.mttr_hours, report.availability) == (0, None, None, 1)
    assert (report.lost.down_gpu_hours, report.planned.down_gpu_hours, report.worst_nodes) == (0, 8, [])


@pytest.mark.parametrize(
    ("changes", "faults", "mttr_hours", "availability"),
    [
        pytest.param([(5, "down", "ecc", "wait")], 1, None, 5 / 20, id="not over"),
        pytest.param(
            [(5, "down"), (6, "down", "ecc"), (8, "down"), (9, "up")], 1, 4, 16 / 20, id="named late"
        ),
        pytest.param(
            [(5, "down", "routine-test"), (6, "down", "ecc"), (9, "up")], 1, 3, 17 / 20, id="in a test"
        ),
        pytest.param(
            [(5, "down", "ecc"), (6, "down", "maintenance"), (9, "up")], 1, 1, 19 / 20, id="taken over"
        ),
        pytest.param(
            [(5, "down", "ecc"), (6, "up"), (7, "down", "ecc"), (10, "up")], 2, 2, 16 / 20, id="twice"
        ),
        pytest.param([(5, "down", "ecc"), (6, "unknown"), (10, "up")], 1, 5, 15 / 16, id="unwatched"),
        pytest.param([(0, "down"), (5, "up")], 0, None, 15 / 20, id="down before the record"),
    ],
)
def test_what_one_fault_is(changes, faults, mttr_hours, availability):
    report = of_one_node(*changes)
    assert (report.faults, report.mttr_hours, report.availability) == (
        faults,
        mttr_hours,
        pytest.approx(availability),
    )


def test_a_period_takes_its_part_of_each_loss():
    report = reliability_of(hundred_hours(), period_h=(9, 12))
    assert (report.faults, report.mttr_hours, report.open_at_end) == (1, 4, 1)
    assert (report.lost.down_gpu_hours, report.lost.redone_gpu_hours) == (4 * 2, 8 * 1)


def test_a_period_beyond_the_record_is_unknown():
    report = reliability_of(hundred_hours(), period_h=(200, 300))
    assert (report.faults, report.availability, report.lost, report.goodput) == (None, None, None, None)


def test_pools_that_ran_together_share_their_hours_and_add_their_gpus():
    other = books_of(*life("a", (50, "down"), (58, "up")), until_h=100, name="other")
    report = reliability_of(hundred_hours(), other)
    assert (report.faults, report.mtbf_hours, report.mtbf_gpu_hours) == (3, pytest.approx(100 / 3), 400)
    assert [(one.pool, one.node) for one in report.worst_nodes] == [
        ("pool", "b"),
        ("other", "a"),
        ("pool", "a"),
    ]
    assert report.lost.unpriced_gpu_hours == 32
    assert any(one.startswith("other: 1 outage that the pool did not order") for one in report.warnings)


HOURS = st.integers(0, 24)
PERIODS = st.lists(HOURS, min_size=2, max_size=2, unique=True).map(sorted)
STATES = st.sampled_from(
    [
        ("up",),
        ("unknown",),
        ("down",),
        ("down", "ecc", "drain"),
        ("down", "ecc", "test"),
        ("down", "maintenance"),
    ]
)
LIVES = st.dictionaries(HOURS, STATES, max_size=6).map(lambda by: [(at, *by[at]) for at in sorted(by)])


@settings(max_examples=60, deadline=None)
@given(LIVES, LIVES, PERIODS, PERIODS, PERIODS)
def test_lost_hours_are_the_down_bucket_and_verify_passes_with_runs_on_such_nodes(a, b, one, other, period_h):
    held = [
        *life("a", *a),
        *life("b", *b),
        *job("one", ("a/0", "b/0"), *one),
        *job("other", ("a/1", "a/2"), *other),
        ("block/prod", block("b/3"), 0, None),
    ]
    books = books_of(*held, until_h=24, contracts=(contract("lease", 6),))
    report = reliability_of(books, period_h=period_h)
    usage = report_of(books, period_ms=[hour * HOUR_MS for hour in period_h])
    assert sum(cause.down_gpu_hours for cause in report.causes) == pytest.approx(usage.gpu_hours["down"])
    checks = audit(record(*held), books.spans, books.cover.tariff, 24 * HOUR_MS)
    assert [breach for check in checks for breach in check.breaches] == []


def test_a_job_that_crashed_before_its_node_was_found_has_that_cause():
    held = *life("a", (5.125, "down", "ecc"), (6, "up")), *job("train", gpus_of("a"), 0, 5, saved_h=3)
    report = reliability_of(books_of(*held, until_h=9))
    assert [(one.cause, one.redone_gpu_hours) for one in report.causes] == [("ecc", 8)]


def test_work_done_again_is_what_usage_has_as_lost_to_faults(report):
    redone = report.lost.redone_gpu_hours + report.planned.redone_gpu_hours
    assert redone == sum(row.lost_to_faults_gpu_hours for row in report_of(hundred_hours()).rows) == 28
