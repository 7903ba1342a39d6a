"""The ledger's tables: observations, which are only ever added to, and the spans derived from them."""

from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import ColumnElement, Connection, delete, insert, select, true

from gpupool.ledger.facts import Entry, Span, derive_spans
from gpupool.store.rows import decode_fact, encode_fact
from gpupool.store.schema import observations, spans

_KEYS_A_QUERY = 500


def batches(keys: Iterable[str]) -> Iterator[list[str]]:
    """A query takes only so many values."""
    ordered = sorted(keys)
    return (ordered[first : first + _KEYS_A_QUERY] for first in range(0, len(ordered), _KEYS_A_QUERY))


def append(connection: Connection, entries: Sequence[Entry]) -> None:
    connection.execute(insert(observations), _with_encoded_facts(entries))
    for batch in batches({entry.subject for entry in entries}):
        connection.execute(delete(spans).where(spans.c.subject.in_(batch)))
        if derived := derive_spans(read_entries(connection, observations.c.subject.in_(batch))):
            connection.execute(insert(spans), _with_encoded_facts(derived))


def read_entries(connection: Connection, where: ColumnElement[bool] | None = None) -> list[Entry]:
    query = select(observations).where(true() if where is None else where).order_by(observations.c.id)
    return [
        Entry(row.at_ms, row.subject, row.fact and decode_fact(row.subject, row.fact))
        for row in connection.execute(query)
    ]


def read_spans(connection: Connection, where: ColumnElement[bool] | None = None) -> list[Span]:
    return [
        Span(row.subject, row.start_ms, row.end_ms, decode_fact(row.subject, row.fact))
        for row in connection.execute(select(spans).where(true() if where is None else where))
    ]


def _with_encoded_facts(records: Iterable[Entry | Span]) -> list[dict[str, object]]:
    return [record._asdict() | {"fact": encode_fact(record.fact)} for record in records]
