"""The running pool's books: kept pages, closed months, lost work and exports."""

import gzip
import re
from dataclasses import replace

import pytest

from gpupool.control.books import accounting, closing
from gpupool.control.books.live_books import LiveBooks
from gpupool.domain.errors import InvalidInput
from gpupool.domain.node import NodeState
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from gpupool.ledger.periods import Period
from gpupool.ledger.question import Question
from gpupool.ledger.record.facts import RunFact
from gpupool.ledger.statement import draw_up
from gpupool.readers.export_file import is_export, read_exports
from tests.simulation.world import ADMIN, BEGINNING_MS, World, make_nodes


def policy(price=2, gpus=2, cost_center="4100", **more):
    year = {"gpus": gpus, "start": "2026-01-01", "end": "2027-01-01", "price_per_gpu_hour": price}
    team = {"projects": ["llm"], "quota": 1, "cost_center": cost_center, "max_priority": "high"}
    return {"kind": "pool", "commitments": {"year": year}, "teams": {"research": team}, **more}


def training(days, **terms):
    world = World(make_nodes(1, 2), policy(**terms))
    world.job("train", project="llm")
    world.advance(days * DAY_MS + 150 * MINUTE_MS)
    return world


def charges(world, month):
    report = world.usage(["cost_center"], month=month, overhead="spread")
    return [(row.cost_center, row.cost) for row in report.rows], report.total_cost


def stray_run(world, start_h, end_h):
    with world.pool.changing():
        fact = RunFact(("n0/1",), "h100", "late", "llm", "research", "user")
        world.pool.record("late", fact, BEGINNING_MS + start_h * HOUR_MS)
        world.pool.record_end("late", RunFact, BEGINNING_MS + end_h * HOUR_MS)


def test_finished_days_and_hours_are_read_from_pages(monkeypatch):
    world = training(3)
    LiveBooks(world.pool).write_missing_pages(lambda: False)
    asked, read = [], world.store.spans
    monkeypatch.setattr(world.store, "spans", lambda *period: asked.append(period) or read(*period))
    assert world.usage().gpu_hours["used"] == 74.5
    assert asked == [(world.now_ms - 30 * MINUTE_MS, world.now_ms)]


def test_a_late_fact_costs_only_the_pages_of_its_time():
    world = training(3)
    world.usage()
    before = world.store.pages.bases().keys()
    stray_run(world, 30, 32)
    assert before - world.store.pages.bases().keys() == {(BEGINNING_MS + DAY_MS, BEGINNING_MS + 2 * DAY_MS)}
    assert world.usage().gpu_hours["used"] == 76.5


def test_a_long_runs_end_costs_no_earlier_page():
    world = training(3)
    world.usage()
    before = world.store.pages.bases()
    world.plane.stop_all(ADMIN)
    world.advance(MINUTE_MS)
    assert (world.states(), world.store.pages.bases()) == ({"train": "stopped"}, before)


def test_a_page_that_a_fact_overtook_is_not_kept():
    world, page = training(1), Period(BEGINNING_MS, BEGINNING_MS + DAY_MS)
    world.store.pages.write(page, "basis", lambda: stray_run(world, 1, 2) or {})
    assert world.store.pages.read(page, "basis") is None


def test_pages_follow_a_change_of_commitments_and_of_time_zone():
    world = training(3)
    assert world.usage().gpu_hours["unprovisioned"] == 0
    world.apply(policy(gpus=3))
    assert world.usage().gpu_hours["unprovisioned"] == 74.5
    world.apply(policy(timezone="Asia/Tokyo"))
    assert [row.gpu_hours for row in world.usage(["day"]).rows] == [15, 24, 24, 11.5]


def test_a_closed_month_keeps_its_charges_until_it_is_repriced():
    world = training(40)
    january = charges(world, "2026-01")
    assert january == ([("4100", 2976)], {"USD": 2976})
    edited = policy(price=3, cost_center="4200", costs={"power": {"per_month": 100}})
    assert any("closed months keep their charges (2026-01)" in one for one in world.apply(edited).warnings)
    world.restart()
    assert charges(world, "2026-01") == january
    assert charges(world, "2026-02")[0][0][0] == "4200"
    assert world.usage().closed_months == ["2026-01"]
    with world.pool.changing():
        answer = closing.reprice(world.pool, ["2026-1", "2026-02"], "admin")
    assert [(one.month, one.changed) for one in answer] == [("2026-01", True), ("2026-02", False)]
    world.restart()
    assert charges(world, "2026-01") == ([("4200", 4564)], {"USD": 4564})


def test_a_closed_month_keeps_a_commitment_that_was_removed():
    world = training(40)
    world.apply({**policy(), "commitments": {}})
    (year,) = world.usage(month="2026-01").commitments
    assert (year.name, year.cost, world.usage(month="2026-02").commitments) == ("year", 2976, [])
    assert world.verify().passed


def test_a_month_without_prices_takes_the_first_that_are_written():
    world = training(40, price=None)
    assert not any("closed" in one for one in world.apply(policy(price=2)).warnings)
    world.apply(policy(price=3))
    assert charges(world, "2026-01")[1] == {"USD": 2976}


def test_a_dry_run_or_next_years_commitment_disturbs_no_month():
    world = training(40)
    world.apply(policy(price=3), dry_run=True)
    assert world.pool.tariff.closed == ()
    renewed = policy()
    renewed["commitments"]["next"] = {"gpus": 2, "start": "2027-01-01", "end": "2028-01-01"}
    assert not any("closed" in one for one in world.apply(renewed).warnings)


def test_a_closed_month_shows_the_terms_that_it_was_charged_by():
    world = training(40)
    world.apply(policy(price=3, gpus=4))
    january = accounting.usage(world.pool, Question(month="2026-01", daily=True))
    (year,) = january.commitments
    assert (year.gpus, year.price_per_gpu_hour, year.cost) == (2, 2, 2976)
    assert january.warnings == ["these are virtual GPUs"]
    assert {day.committed_gpu_hours for day in january.days} == {48}
    assert "the size or price of year changed within the period" in world.usage().warnings[1]
    renewed = policy()
    renewed["commitments"]["year"]["start"] = "2026-02-01"
    world.apply(renewed)
    assert world.usage(month="2026-01").commitments[0].start.month == 1


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
def test_a_new_time_zone_moves_no_closed_month_and_loses_no_hour(zone):
    world, months = training(70), ("2026-01", "2026-02")
    before = [charges(world, month) for month in months]
    world.apply(policy(price=3, cost_center="4200", timezone=zone))
    world.advance(30 * DAY_MS)
    march = charges(world, "2026-03")
    world.apply(policy(price=4, timezone=zone))
    assert [charges(world, month) for month in (*months, "2026-03")] == [*before, march]
    rows = world.usage(["month"]).rows
    assert [row.gpu_hours for row in rows[:2]] == [31 * 24, 28 * 24]
    assert (sum(row.gpu_hours for row in rows), world.verify().passed) == (100 * 24 + 2.5, True)


def test_a_renamed_teams_hours_keep_their_cost_center():
    world, renamed = training(3), policy()
    renamed["teams"] = {"ml": renamed["teams"]["research"]}
    world.apply(renamed)
    assert [row.cost_center for row in world.usage(["cost_center"]).rows] == ["4100"]
    world.restart()
    assert [row.cost_center for row in world.usage(["cost_center"]).rows] == ["4100"]
    world.apply(policy(cost_center=None))
    assert [row.cost_center for row in world.usage(["cost_center"]).rows] == [None]


def test_an_edit_that_reaches_back_into_this_month_is_warned_of():
    def is_warned(edited):
        return any("this month's past hours" in one for one in world.apply(edited, dry_run=True).warnings)

    world, ended = training(20), policy()
    ended["commitments"]["year"]["end"] = "2026-01-22"
    assert [is_warned(one) for one in (policy(gpus=4), policy(price=3))] == [True, True]
    assert [is_warned(one) for one in (policy(price="2.00"), ended)] == [False, False]


def test_other_costs_begin_with_the_pools_first_month():
    world = training(40, costs={"power": {"per_month": 100}})
    assert world.usage(month="2019-06").total_cost == {}
    assert world.usage(start="2020-01-01", end="2026-02-01").total_cost == {"USD": 3076}


def test_verify_finds_a_page_that_was_edited():
    world = training(3)
    world.usage()
    page, basis = next(iter(world.store.pages.bases().items()))
    assert world.verify().passed
    world.store.pages.write(page, basis, dict)
    assert [one for check in world.verify().checks for one in check.breaches] == [
        "the kept sum from 2026-01-01T00:00:00.000+00:00 differs"
    ]


def test_work_since_the_last_checkpoint_is_lost_to_an_eviction_or_a_fault():
    world = World(make_nodes(1, 2), policy())
    world.job("never-saves", project="llm", gpus=2, save_s=None, grace="0s")
    world.advance(3 * HOUR_MS)
    world.job("urgent", project="llm", priority="high", work_s=3600)
    world.advance(2 * HOUR_MS)
    world.engine.set_node("n0", NodeState.DOWN)
    world.advance(HOUR_MS)
    used = world.usage().used
    assert used.lost_to_evictions_gpu_hours == pytest.approx(6, abs=0.01)
    assert used.lost_to_faults_gpu_hours == pytest.approx(2, abs=0.01)
    assert (used.own_gpu_hours, used.borrowed_gpu_hours) == (1, pytest.approx(8, abs=0.01))


def exported(world, path):
    path.write_bytes(accounting.export(world.pool))
    return path


def test_an_export_gives_the_pools_own_report(tmp_path):
    world = training(40, timezone="Europe/Oslo", costs={"power": {"per_month": 100}})
    world.apply(policy(price=3, timezone="Europe/Oslo"))
    path = exported(world, tmp_path / "pool.gz")
    plain = tmp_path / "unpacked"
    plain.write_bytes(gzip.decompress(path.read_bytes()))
    question = Question(by=("month", "cost_center"), daily=True, overhead="spread")
    for one in (path, plain):
        assert is_export(one)
        assert draw_up(read_exports([one])[0], question, world.now_ms) == accounting.usage(
            world.pool, question
        )


def test_two_exports_of_a_pool_count_once_and_two_pools_of_a_name_twice(tmp_path):
    world, twin = training(1), training(1)
    early = exported(world, tmp_path / "early")
    world.advance(DAY_MS)
    late = exported(world, tmp_path / "late")
    shelf, (warning,) = read_exports([early, late])
    assert (draw_up(shelf, Question(), 0).gpu_hours["used"], "early is left out" in warning) == (50.5, True)
    other = tmp_path / "other"
    content = gzip.decompress(accounting.export(twin.pool))
    other.write_bytes(content.replace(f'"founded_ms":{BEGINNING_MS}'.encode(), b'"founded_ms":1'))
    report = draw_up(read_exports([late, other])[0], replace(Question(), by=("pool",)), 0)
    assert {row.pool: row.gpu_hours for row in report.rows} == {
        f"default ({late})": 50.5,
        f"default ({other})": 26.5,
    }


def test_a_bomb_is_refused_long_before_its_end(tmp_path):
    header, span, *_ = gzip.decompress(accounting.export(training(1).pool)).splitlines(keepends=True)
    header = re.sub(rb'"spans":\d+', b'"spans":9999999', header)
    long_span = span.replace(b"[", b"[" + b" " * 2**16, 1)
    (tmp_path / "bomb").write_bytes(gzip.compress(header) + gzip.compress(long_span * 100) * 500)
    with pytest.raises(InvalidInput, match=r"bomb:\d{3}: .* may expand 200 times"):
        read_exports([tmp_path / "bomb"])


DAMAGE = {
    "size is out of range": lambda text: text.replace(b'"gpus":2', b'"gpus":1' + b"0" * 400),
    "it ends early": lambda text: text[: text.rindex(b"\n", 0, -1) + 1],
    "more follows its end": lambda text: text + text,
    "format version 2": lambda text: text.replace(b'"version":1', b'"version":2'),
    "not a time zone": lambda text: text.replace(b'"UTC"', b'"Mars"'),
    "at most 20,000,000 records": lambda text: text.replace(b'"activity":0', b'"activity":99999999'),
    "a price is out of range": lambda text: text.replace(
        b'"price_per_gpu_hour":"2"', b'"price_per_gpu_hour":"NaN"'
    ),
    "no kind of record": lambda text: text.replace(b'["run/', b'["walk/'),
    "a line may have 16 MiB": lambda text: gzip.compress(text.partition(b"\n")[0] + b" " * 2**25),
    "damaged: Compressed file ended": lambda text: gzip.compress(text)[:-12],
}


@pytest.mark.parametrize("complaint", DAMAGE)
def test_a_damaged_export_is_refused_with_its_cause(tmp_path, complaint):
    path = tmp_path / "damaged"
    path.write_bytes(DAMAGE[complaint](gzip.decompress(accounting.export(training(1).pool))))
    with pytest.raises(InvalidInput, match=complaint):
        read_exports([path])
