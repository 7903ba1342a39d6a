"""What a pool's file adds to runs that came from job files."""

from functools import partial

import polars as pl

from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import HOUR_MS as H
from gpupool.ledger.hours.standing import Quotas
from gpupool.ledger.job_books import JobBooks, Policy
from gpupool.ledger.money.terms import Terms
from gpupool.ledger.record.attribution import attribute
from tests.ledger.builders import column, contract, report_of


def books_with(*runs, contracts=(), tracks_gpus=True, **policy):
    """Each run is its start and end in hours, its GPUs, and its labels."""
    rows = [
        {"start_ms": a * H, "end_ms": b * H, "gpus": float(gpus), **labels} for a, b, gpus, labels in runs
    ]
    empty = pl.DataFrame(schema={"start_ms": pl.Int64, "end_ms": pl.Int64, "gpus": pl.Float64})
    table = pl.DataFrame(rows) if rows else empty
    return JobBooks(table, tracks_gpus, Policy(terms=Terms(contracts=contracts), **policy), 1000 * H)


def test_alone_they_give_used_hours_and_nothing_made_up():
    report = report_of(books_with((0, 10, 2, {"project": "a"}), (5, 6, 1, {"project": None})))
    assert column(report, "gpu_hours") == {("a",): 20, (None,): 1}
    assert (report.gpu_hours["used"], report.gpu_hours["total"], report.total_cost) == (21, 21, {})
    assert {name for name, value in vars(report.used).items() if value is not None} == {
        "unmeasured_gpu_hours"
    }


def test_a_cluster_that_tracks_no_gpus_gives_unknown_and_never_0():
    assert report_of(books_with(tracks_gpus=False)).gpu_hours == {}


def test_jobs_that_overflow_a_commitment_share_it_in_proportion():
    runs = (0, 10, 2, {"project": "a", "gpu_type": "h100"}), (5, 10, 6, {"project": "b", "gpu_type": "h100"})
    report = report_of(
        books_with(*runs, contracts=(contract("year", 4, price="1"),)), by="project commitment"
    )
    assert column(report, "gpu_hours") == {
        ("a", "year"): 15,
        ("a", "uncommitted"): 5,
        ("b", "year"): 15,
        ("b", "uncommitted"): 15,
    }
    assert (report.gpu_hours["free"], report.overhead_cost) == (10, {"USD": 10})


def test_committed_hours_outside_the_files_are_unknown():
    books = books_with((10, 20, 1, {"gpu_type": "h100"}), contracts=(contract("year", 2),))
    hours = report_of(books, period_ms=(0, 30 * H)).gpu_hours
    assert (hours["used"], hours["free"], hours["unknown"]) == (10, 10, 40)


def test_jobs_without_a_type_take_the_only_committed_one_and_it_is_said():
    report = report_of(books_with((0, 10, 1, {}), contracts=(contract("year", 1),)), by="gpu_type")
    assert column(report, "cost") == {("h100",): 21}
    assert "jobs without a GPU type count as h100, the type of the commitments" in report.warnings


def test_a_committed_type_that_no_job_has_is_pointed_out():
    report = report_of(books_with((0, 10, 1, {"gpu_type": "h100-80"}), contracts=(contract("year", 1),)))
    assert "no job in the files has the committed GPU type 'h100'. Did you mean 'h100-80'?" in report.warnings


def test_accounts_find_their_teams_and_what_a_team_holds_above_its_quota_is_borrowed():
    spec = PoolSpec.model_validate(
        {"teams": {"research": {"accounts": ["ml-*"], "quota": 4}}, "users": {"ada": {"unix_user": "u1"}}}
    )
    books = books_with(
        (0, 10, 4, {"project": "ML-a", "user": "u1", "lost_to": None}),
        (0, 5, 4, {"project": "ml-b", "user": "u2", "lost_to": "eviction"}),
        (0, 1, 1, {"project": "other", "user": "u2", "lost_to": "fault"}),
        owner_of=partial(attribute, spec),
        quotas=Quotas(0, {"research": 4}),
    )
    report = report_of(books, by="team user")
    assert {(row.team, row.user, row.own_gpu_hours, row.borrowed_gpu_hours) for row in report.rows} == {
        ("research", "ada", 30, 10),
        ("research", "u2", 10, 10),
        ("default", "u2", 0, 1),
    }
    assert (report.used.lost_to_evictions_gpu_hours, report.used.lost_to_faults_gpu_hours) == (20, 1)


def test_a_team_in_another_letter_case_is_the_pools_team():
    books = books_with((0, 1, 1, {"team": "Product"}), quotas=Quotas(0, {"product": 1}))
    assert column(report_of(books, by="team"), "own_gpu_hours") == {("product",): 1}
