"""GPUs of which only the node is known."""

from collections import Counter
from decimal import Decimal
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpupool.ledger.audit import audit
from gpupool.ledger.hours.buckets import tally
from gpupool.ledger.money.contracts import Contract
from gpupool.ledger.money.terms import Tariff, Terms
from gpupool.ledger.record.facts import BlockFact, NodeFact, RunFact, Span, clip
from gpupool.ledger.record.restating import restate
from tests.ledger.builders import cents_charged


def node(name="n", condition="up", gpu_type="h100"):
    return NodeFact(tuple(f"{name}/{index}" for index in range(4)), gpu_type, condition)


def run(gpus, project="llm", guarantee=None):
    return RunFact(tuple(gpus.split()), "h100", "work", project, "team", "user", guarantee)


def block(gpus):
    return BlockFact(tuple(gpus.split()), "prod", "chat", "team")


def contract(name, gpus, gpu_type="h100", start_ms=0, end_ms=100):
    return Contract(name, gpus, gpu_type, start_ms, end_ms, Decimal(1234567), "USD")


def at_once(*facts):
    return [Span(f"s{number}", 0, 1, fact) for number, fact in enumerate(facts)]


def summed(lines, *keys):
    sums = Counter()
    for line, gpu_ms in lines.items():
        sums[" ".join(getattr(line, key) for key in keys if getattr(line, key))] += gpu_ms
    return sums


def checks(spans, contracts=()):
    entries = [one for span in spans for one in restate(span.subject, [], [span])]
    return audit(entries, spans, Tariff(Terms(contracts=tuple(contracts))), 100)


CASES = {
    "out of free time": ([node(), run("n/? n/?")], {"used llm": 2, "free": 2}),
    "out of down time": ([node(condition="down"), run("n/?")], {"used llm": 1, "down": 3}),
    "out of unknown time": ([node(condition="unknown"), run("n/?")], {"used llm": 1, "unknown": 3}),
    "never out of a block or a held GPU": (
        [node(), block("n/0"), run("n/1", "other"), run("n/? n/?")],
        {"standby chat": 1, "used other": 1, "used llm": 2},
    ),
    "on a node that is gone": ([node(), run("gone/? gone/?")], {"used llm": 2, "free": 4}),
    "on a node not yet seen": ([run("new/3")], {"used llm": 1}),
    "an uneven job, spread evenly": (
        [node(), node("m"), run("n/? n/? m/? m/?"), run("n/? n/? n/?", "other")],
        {"used llm": 4, "used other": 3, "free": 2},
    ),
    "a node that may have been larger": ([node(condition="unknown"), run("n/? " * 5)], {"used llm": 5}),
    "a block": ([node(), block("n/? n/?"), run("n/?")], {"standby chat": 2, "used llm": 1, "free": 1}),
    **{
        f"work on {step} in a block on {held}": (
            [node(), block(held), run(step, "chat", "prod")],
            {"standby chat": 1, "used chat": 1, "free": 2},
        )
        for held, step in [("n/? n/?", "n/?"), ("n/2 n/3", "n/?"), ("n/? n/?", "n/3")]
    },
}


@pytest.mark.parametrize(("facts", "expected"), CASES.values(), ids=CASES)
def test_where_they_count(facts, expected):
    spans = at_once(*facts)
    assert summed(tally(spans, [], 0, 1, 0), "bucket", "project") == expected
    assert [breach for check in checks(spans, [contract("year", 5)]) for breach in check.breaches] == []


def test_they_fill_commitments_also_on_nodes_that_are_gone():
    spans = at_once(node(), run("n/? n/?"), run("gone/? gone/? gone/?", "old"))
    contracts = [contract("a", 1), contract("b", 5), contract("c", 1, "a100")]
    assert summed(tally(spans, contracts, 0, 1, 0), "commitment", "bucket", "project") == {
        "a used llm": 1,
        "b used llm": 1,
        "b free": 2,
        "b used old": 2,
        "c unprovisioned": 1,
        "uncommitted used old": 1,
    }


def test_hours_take_the_type_of_their_node():
    spans = at_once(node(gpu_type="a100"), node("m", gpu_type="l4"), run("n/0 m/? gone/?"))
    used = {line: ms for line, ms in tally(spans, [], 0, 1, 0).items() if line.project}
    assert summed(used, "gpu_type") == {"a100": 1, "l4": 1, "h100": 1}


def test_the_audit_says_what_it_could_not_examine():
    trespass = checks(at_once(node(), block("n/0"), run("n/1"), run("n/?"), run("n/?")))[0]
    assert (trespass.examined, trespass.breaches) == (1, [])
    assert "2 records without GPU ids" in trespass.claim


@pytest.mark.parametrize(
    ("facts", "promise", "complaint"),
    [
        ([block("n/0 n/1"), run("n/2"), run("n/? n/?")], 1, "n ran more than fits beside guarantee prod"),
        ([run("n/? n/? n/?"), run("n/? n/?")], 2, "n gave out more GPUs than it has"),
    ],
)
def test_counts_that_leave_no_other_possibility_are_a_breach(facts, promise, complaint):
    (failed,) = [check for check in checks(at_once(node(), *facts)) if check.breaches]
    assert failed.promise == promise
    assert complaint in failed.breaches[0]


moments = st.integers(0, 20)
unseated = st.lists(st.sampled_from(["n/?", "m/?", "gone/?"]), min_size=1, max_size=5).map(" ".join)
guests = st.builds(run, unseated, st.sampled_from("abc"), st.sampled_from([None, "prod"]))


@settings(deadline=None)
@given(
    st.lists(st.tuples(guests | st.builds(block, unseated), moments, moments), max_size=8),
    st.tuples(st.integers(1, 9), st.integers(1, 9)),
    st.lists(moments, max_size=4),
)
def test_buckets_add_up_and_any_split_sums_to_the_whole(held, committed, cuts):
    spans = [
        Span("node/n", 2, 9, node(condition="unknown")),
        Span("node/n", 9, None, node()),
        Span("node/m", 5, 15, node("m", "down", "a100")),
        Span("block/known", 4, 16, block("n/0 n/1")),
        Span("run/known", 0, 12, run("n/1 m/2")),
        *(Span(f"s{at}", min(a, b), max(a, b), fact) for at, (fact, a, b) in enumerate(held) if a != b),
    ]
    contracts = [contract("old", committed[0], end_ms=17), contract("new", committed[1], None, 3, 20)]
    whole, parts, cents = tally(spans, contracts, 0, 20, 0), Counter(), 0
    for start_ms, end_ms in pairwise(sorted({0, 20, *cuts})):
        lines = tally(spans, contracts, start_ms, end_ms, 0)
        cents += cents_charged(lines, contracts, start_ms, end_ms)
        parts.update(lines)
    assert parts == whole
    assert min(whole.values()) > 0
    runs = [piece for piece in clip(spans, 0, 20) if isinstance(piece[2].fact, RunFact)]
    assert summed(whole, "bucket")["used"] == sum(len(one.fact.gpu_ids) * (b - a) for a, b, one in runs)
    assert all(summed(whole, "commitment")[one.name] == one.gpu_ms(0, 20) for one in contracts)
    assert cents == sum(one.cents(0, 20) for one in contracts)
    assert checks(spans, contracts)[-1].breaches == []
