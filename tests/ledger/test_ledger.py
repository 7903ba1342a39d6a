from dataclasses import replace
from decimal import Decimal
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpupool.domain.units import HOUR_MS
from gpupool.ledger.audit import audit
from gpupool.ledger.hours.buckets import tally
from gpupool.ledger.money.contracts import apportion
from gpupool.ledger.money.terms import Tariff, Terms
from gpupool.ledger.record.facts import Entry, EvictionFact, NodeFact, Span, StrangerFact, derive_spans
from tests.ledger.builders import GPUS, block, cents_charged, contract, node, record, run


def hours(lines, *keys):
    summed = {}
    for line, gpu_ms in lines.items():
        key = tuple(getattr(line, key) for key in keys)
        summed[key] = summed.get(key, 0) + gpu_ms / HOUR_MS
    return summed


def test_the_first_bucket_that_applies_wins():
    entries = record(
        ("node/n", node(), 0, None),
        ("node/n", node("down"), 2, None),
        ("node/n", node("unknown"), 3, None),
        ("block/b", block("g0", "g1"), 0, None),
        ("run/a", run("g0", project="chat", guarantee="prod"), 1, 4),
    )
    lines = tally(derive_spans(entries), [contract("year", 5)], 0, 4 * HOUR_MS, 0)
    assert hours(lines, "bucket", "project") == {
        ("used", "chat"): 3,
        ("standby", "chat"): 3,
        ("free", None): 4,
        ("down", None): 3,
        ("unknown", None): 3,
        ("unprovisioned", None): 4,
    }


def test_gpus_fill_the_oldest_commitment_first_and_the_rest_are_uncommitted():
    contracts = [contract("old", 2, end_h=1), contract("new", 1)]
    lines = tally(derive_spans(record(("node/n", node(), 0, None))), contracts, 0, 2 * HOUR_MS, 0)
    assert hours(lines, "commitment") == {("old",): 2, ("new",): 2, ("uncommitted",): 4}


def test_a_commitment_of_any_type_leaves_a_younger_one_the_type_that_it_needs():
    nodes = ("node/a", NodeFact(("a0", "a1"), "h100", "up")), ("node/b", NodeFact(("b0", "b1"), "a100", "up"))
    contracts = replace(contract("any", 2), gpu_type=None), contract("typed", 2)
    lines = tally(derive_spans(record(*((*one, 0, None) for one in nodes))), contracts, 0, 10, 0)
    assert {line[:3]: gpu_ms for line, gpu_ms in lines.items()} == {
        ("free", "any", "a100"): 20,
        ("free", "typed", "h100"): 20,
    }


def test_committed_time_before_the_record_is_unknown():
    lines = tally(
        derive_spans(record(("node/n", node(), 1, None))), [contract("year", 4)], 0, 2 * HOUR_MS, HOUR_MS
    )
    assert hours(lines, "bucket") == {("unknown",): 4, ("free",): 4}


def test_a_late_observation_takes_its_place_by_time():
    entries = [Entry(0, "node/n", node()), Entry(9, "node/n", None), Entry(4, "node/n", node("down"))]
    assert derive_spans(entries) == [Span("node/n", 0, 4, node()), Span("node/n", 4, 9, node("down"))]


@given(st.integers(0, 10**9), st.dictionaries(st.text(max_size=2), st.integers(1, 10**12), min_size=1))
def test_no_cent_is_lost_and_no_share_is_off_by_one(cents, weights):
    shares = apportion(cents, weights)
    assert sum(shares.values()) == cents
    total = sum(weights.values())
    assert all(abs(shares[name] * total - cents * weight) < total for name, weight in weights.items())


moments = st.integers(0, 10 * HOUR_MS)


@settings(deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(GPUS), moments, moments), max_size=6),
    st.integers(1, 6),
    st.lists(moments, max_size=4),
)
def test_any_split_of_a_period_sums_to_the_whole_and_to_the_contract(runs, committed, cuts):
    spans = [Span("node/n", HOUR_MS, None, node())]
    spans += [
        Span(f"run/{at}", min(a, b), max(a, b), run(gpu, project=gpu)) for at, (gpu, a, b) in enumerate(runs)
    ]
    contracts = [contract("year", committed, start_h=2, end_h=9, price="2.137")]
    edges = sorted({0, 10 * HOUR_MS, *cuts})
    whole = tally(spans, contracts, edges[0], edges[-1], HOUR_MS)
    cents, parts = 0, type(whole)()
    for start_ms, end_ms in pairwise(edges):
        lines = tally(spans, contracts, start_ms, end_ms, HOUR_MS)
        cents += cents_charged(lines, contracts, start_ms, end_ms)
        parts += lines
    assert parts == whole
    assert sum(ms for line, ms in whole.items() if line.commitment == "year") == committed * 7 * HOUR_MS
    assert cents == round(Decimal("213.7") * committed * 7)


SOUND = [("node/n", node(), 0, None), ("block/b", block("g0"), 1, None), ("run/a", run("g0"), 0, 1)]
BREACHES = {
    "work was on g0 of guarantee prod": [("run/b", run("g0"), 2, 3)],
    "work was evicted from g0 of prod": [
        ("run/b", run("g0", guarantee="prod"), 2, 4),
        ("eviction/b", EvictionFact(("g0",), "work"), 3, 4),
    ],
    "run/b and run/c both held g1": [("run/b", run("g1"), 2, 4), ("run/c", run("g1"), 3, 5)],
    "a stranger's process was on g0 of guarantee prod": [
        ("stranger/a", StrangerFact(("g0",), "prod", "pid 7"), 2, 3)
    ],
    "the nodes had": [("run/b", run("elsewhere"), 2, 3)],
}


def breaches(entries, stored=None):
    tariff = Tariff(Terms(contracts=(contract("year", 4),)))
    checks = audit(entries, derive_spans(entries) if stored is None else stored, tariff, 9 * HOUR_MS)
    return [breach for check in checks for breach in check.breaches]


def test_a_sound_record_passes():
    assert breaches(record(*SOUND, ("run/b", run("g0", guarantee="prod"), 2, 3))) == []


@pytest.mark.parametrize(("complaint", "planted"), BREACHES.items())
def test_verify_finds(complaint, planted):
    assert any(complaint in breach for breach in breaches(record(*SOUND, *planted)))


def test_verify_finds_a_report_that_was_edited():
    entries = record(*SOUND)
    stored = [span for span in derive_spans(entries) if span.subject != "run/a"]
    assert breaches(entries, stored) == ["run/a differs"]
