from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from gpupool.ledger.record.facts import Entry, NodeFact, Span, derive_spans
from gpupool.ledger.record.restating import restate

UP, DOWN = (NodeFact(("n/0",), "h100", condition) for condition in ("up", "down"))


@st.composite
def timelines(draw):
    edges = [*sorted(draw(st.sets(st.integers(0, 8)))), None]
    facts = st.sampled_from([UP, DOWN, None])
    return [Span("node/n", start, end, fact) for start, end in pairwise(edges) if (fact := draw(facts))]


@settings(deadline=None)
@given(st.lists(timelines(), max_size=5))
def test_any_series_of_restatements_gives_the_last_and_then_rests(series):
    entries = []
    for wanted in series:
        entries += restate("node/n", derive_spans(entries), wanted)
        assert derive_spans(entries) == wanted
        assert restate("node/n", wanted, wanted) == []


def test_an_end_is_one_entry():
    assert restate("s", [Span("s", 1, None, UP)], [Span("s", 1, 5, UP)]) == [Entry(5, "s", None)]


def test_a_span_of_no_length_is_nothing():
    assert restate("s", [], [Span("s", 1, 1, UP)]) == []
