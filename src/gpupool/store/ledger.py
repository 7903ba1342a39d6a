"""The ledger's tables: observations, which are only ever added to, and the spans derived from them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Result, bindparam, delete, insert, select, true

from gpupool.ledger.record.facts import Entry, Span, derive_spans
from gpupool.store import pages
from gpupool.store.rows import decode_fact, encode_fact
from gpupool.store.schema import observations, spans

_KEYS_A_QUERY = 500
_ROWS_A_FETCH = 1000
_FOREVER_MS = 2**62

_Ends = dict[tuple[str, int, str], int | None]
"""By subject, start and fact."""

# Building a statement takes longer than running it, so those of every commit are built once.
_ADD_ENTRIES, _ADD_SPANS = insert(observations), insert(spans)
_ENTRIES = select(observations).order_by(observations.c.id)
_ENTRIES_OF = _ENTRIES.where(observations.c.subject.in_(bindparam("subjects")))
_TAKE_SPANS_OF = delete(spans).where(spans.c.subject.in_(bindparam("subjects"))).returning(*spans.c)


def batches(keys: Iterable[str]) -> Iterator[list[str]]:
    """A query takes only so many values."""
    ordered = sorted(keys)
    return (ordered[first : first + _KEYS_A_QUERY] for first in range(0, len(ordered), _KEYS_A_QUERY))


def append(connection: Connection, entries: Sequence[Entry]) -> None:
    connection.execute(_ADD_ENTRIES, _with_encoded_facts(entries))
    for batch in batches({entry.subject for entry in entries}):
        gone = connection.execute(_TAKE_SPANS_OF, {"subjects": batch}).all()
        before = {(subject, start_ms, fact): end_ms for subject, start_ms, end_ms, fact in gone}
        known = _entries(connection.execute(_ENTRIES_OF, {"subjects": batch}))
        derived = _with_encoded_facts(derive_spans(known))
        if derived:
            connection.execute(_ADD_SPANS, derived)
        after = {(row["subject"], row["start_ms"], row["fact"]): row["end_ms"] for row in derived}
        if changed := list(_differences(before, after)):
            pages.discard(connection, min(first for first, _ in changed), max(last for _, last in changed))


def _differences(before: _Ends, after: _Ends) -> Iterator[tuple[int, int]]:
    """Of a span that only got another end, just the time between the two."""
    for key in before.keys() | after.keys():
        _, start_ms, _ = key
        ends = (known.get(key, start_ms) for known in (before, after))
        first_ms, last_ms = sorted(_FOREVER_MS if end_ms is None else end_ms for end_ms in ends)
        if first_ms < last_ms:
            yield first_ms, last_ms


def read_entries(connection: Connection) -> list[Entry]:
    return _entries(connection.execute(_ENTRIES))


def _entries(found: Result[*tuple[Any, ...]]) -> list[Entry]:
    return [
        Entry(at_ms, subject, fact and decode_fact(subject, fact))
        for rows in found.partitions(_ROWS_A_FETCH)
        for _, at_ms, subject, fact in rows
    ]


def read_spans(connection: Connection, where: ColumnElement[bool] | None = None) -> list[Span]:
    found = connection.execute(select(spans).where(true() if where is None else where))
    return [
        Span(subject, start_ms, end_ms, decode_fact(subject, fact))
        for rows in found.partitions(_ROWS_A_FETCH)
        for subject, start_ms, end_ms, fact in rows
    ]


def _with_encoded_facts(records: Iterable[Entry | Span]) -> list[dict[str, Any]]:
    return [record._asdict() | {"fact": encode_fact(record.fact)} for record in records]
