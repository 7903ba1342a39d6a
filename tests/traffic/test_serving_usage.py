"""Endpoints' hours, cost and tokens in `usage`, of a running pool and of its export."""

import gzip
import json
from decimal import Decimal

import pytest

from gpupool.control.books import accounting
from gpupool.domain.errors import InvalidInput
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from gpupool.ledger.question import Question
from gpupool.ledger.statement import draw_up
from gpupool.readers.export_file import read_exports
from tests.simulation.world import ADMIN, BEGINNING_MS, make_nodes
from tests.traffic.rig import YEAR, ServedCluster, ServedWorld

PRICED = {"commitments": {"year": YEAR}}


def serving(hours, policy=PRICED, tokens=1_000_000, **spec):
    world = ServedWorld(make_nodes(1, 4), policy)
    world.endpoint("chat", **{"replicas": 2} | spec)
    world.key(name="web")
    for _ in range(10):
        world.advance(hours * HOUR_MS // 10)
        world.send(
            world.tally(10, errors=1, estimated=2, input_tokens=tokens * 3 // 4, output_tokens=tokens // 4)
        )
    return world


def stop(world, name):
    world.plane.stop(ADMIN, name)
    world.advance(MINUTE_MS)


def charges_of(world, name, **asked):
    return [row for row in world.usage(["project", "workload"], **asked).rows if row.workload == name]


def test_an_endpoint_has_its_hours_and_cost_for_a_million_tokens_and_a_key_its_share():
    report = serving(10).usage()
    (chat,), (key,) = report.endpoints, report.keys
    assert (chat.project, chat.endpoint, chat.gpu_hours, chat.cost) == ("default", "chat", 20, {"USD": 40})
    assert (chat.gpu_hours_per_million_tokens, chat.cost_per_million_tokens) == (2, {"USD": 4})
    for one in (chat, key):
        assert (one.requests, one.errors, one.estimated_requests) == (100, 10, 20)
        assert (one.input_tokens, one.output_tokens) == (7_500_000, 2_500_000)
    assert (key.id, key.name, key.endpoint) == ("k-1", "web", "chat")


@pytest.mark.parametrize("overhead", ["separate", "spread"])
def test_it_agrees_with_by_workload_over_months_currencies_and_other_costs(overhead):
    commitments = {
        "old": YEAR | {"gpus": 1, "price_per_gpu_hour": "1.37"},
        "new": YEAR | {"gpus": 4, "start": "2026-01-09", "currency": "EUR"},
    }
    world = serving(1, {"commitments": commitments, "costs": {"power": {"per_month": 333}}})
    world.job("train", work_s=777_777)
    world.advance(40 * DAY_MS)
    (chat,), rows = world.usage(overhead=overhead).endpoints, charges_of(world, "chat", overhead=overhead)
    assert chat.cost == {row.currency: pytest.approx(row.cost, abs=Decimal("0.02")) for row in rows}
    assert (sorted(chat.cost), chat.unpriced_gpu_hours) == (["EUR", "USD"], 8 * 24)
    assert chat.gpu_hours == 2 * (40 * 24 + 1)
    assert chat.cost_per_million_tokens is None
    (february,) = world.usage(month="2026-02", overhead=overhead).endpoints
    rows = charges_of(world, "chat", month="2026-02", overhead=overhead)
    assert february.gpu_hours == sum(row.gpu_hours for row in rows)


def test_a_guarantees_standby_is_not_the_endpoints():
    world = serving(10, {**PRICED, "guarantees": {"prod": {"gpus": 3}}}, guarantee="prod")
    report = world.usage()
    assert (report.rows[0].cost, report.endpoints[0].cost) == (60, {"USD": 40})


def test_it_counts_over_a_stop_and_leaves_out_jobs_that_had_its_name():
    world = ServedWorld(make_nodes(1, 4), PRICED)
    for _ in range(2):
        world.job("chat", gpus=4, work_s=3600)
        world.advance(2 * HOUR_MS)
        world.endpoint("chat", replicas=1)
        world.advance(HOUR_MS)
        stop(world, "chat")
    assert world.usage().endpoints[0].gpu_hours == pytest.approx(2, abs=0.01)
    assert charges_of(world, "chat")[0].gpu_hours == pytest.approx(10, abs=0.01)
    assert world.verify().passed


def test_on_a_cluster_a_spilled_replica_counts_like_one_in_the_guarantee():
    world = ServedCluster(make_nodes(1, 4), {"guarantees": {"prod": {"gpus": 1, "run_as": "ann"}}})
    world.endpoint("chat", replicas=2, guarantee="prod")
    world.sbatch("plain")
    world.advance(HOUR_MS)
    world.plane.catch_up_books()
    (chat,), (row,) = world.usage().endpoints, charges_of(world, "chat")
    assert chat.gpu_hours == row.gpu_hours == pytest.approx(2, abs=0.1)


def test_what_cannot_be_known_is_none():
    def figures(world):
        (chat,) = world.usage().endpoints
        return chat.cost, chat.gpu_hours_per_million_tokens, chat.cost_per_million_tokens

    assert figures(serving(10, tokens=0)) == ({"USD": 40}, None, None)
    assert figures(serving(10, policy=None)) == (None, 2, None)
    assert figures(serving(10, gpus=0)) == (None, None, None)


def test_less_than_a_cent_still_has_its_cost_for_a_million_tokens():
    world = serving(0, tokens=100)
    world.advance(900)
    (chat,) = world.usage().endpoints
    assert (chat.cost, chat.cost_per_million_tokens) == ({"USD": 0}, {"USD": 1})


def test_finished_days_come_from_pages(monkeypatch):
    world = serving(50)
    world.usage()
    asked, read = [], world.store.spans
    monkeypatch.setattr(world.store, "spans", lambda *period: asked.append(period) or read(*period))
    assert world.usage().endpoints[0].gpu_hours == 100
    assert asked == [(BEGINNING_MS + 49 * HOUR_MS, world.now_ms)]


def exported(world, path, edit=lambda text: text):
    path.write_bytes(edit(gzip.decompress(accounting.export(world.pool))))
    return read_exports([path])[0]


def test_an_export_gives_the_same_section_for_any_period(tmp_path):
    world = serving(60)
    world.traffic.tidy()
    shelf = exported(world, tmp_path / "pool")
    for period in (
        {},
        {"start": "2026-01-01T12:00"},
        {"end": "2026-01-02T17:00", "timezone": "Asia/Kathmandu"},
    ):
        question = Question(overhead="spread", **period)
        report = draw_up(shelf, question, world.now_ms)
        assert report == accounting.usage(world.pool, question)
        assert report.keys[0].name == "web"


def test_an_export_from_before_there_were_tallies_still_opens(tmp_path):
    def older(text):
        first, *rest = text.splitlines(keepends=True)
        header = json.loads(first)
        del header["key_names"], header["frame"]["endpoints"], rest[-header.pop("tallies") :]
        return json.dumps(header).encode() + b"\n" + b"".join(rest)

    report = draw_up(exported(serving(10), tmp_path / "pool", older), Question(), 0)
    assert (report.gpu_hours["used"], report.endpoints, report.keys) == (20, [], [])


@pytest.mark.parametrize("count", [b"-1", b"1" + b"0" * 19])
def test_an_export_with_an_impossible_count_is_refused(tmp_path, count):
    with pytest.raises(InvalidInput, match="a count of requests or tokens is out of range"):
        exported(serving(1), tmp_path / "pool", lambda text: text.replace(b",750000,", b",%s," % count, 1))
