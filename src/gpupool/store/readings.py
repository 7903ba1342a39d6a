"""The tables of what the GPUs did.

A transaction that writes begins with a write: SQLite refuses one that has read while another wrote.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, Executable, bindparam, case, delete, false, func, insert, select

from gpupool.domain.clusters.ticket import Ticket
from gpupool.domain.run import Run
from gpupool.ledger.measures.activity import Activity
from gpupool.ledger.measures.effort import PEAKS, SUMS, Effort, Stretch
from gpupool.ledger.measures.node_clock import NodeClock
from gpupool.ledger.measures.samples import GpuSample, Sample
from gpupool.ledger.record.facts import Span
from gpupool.store import ledger, pages
from gpupool.store.rows import from_rows
from gpupool.store.schema import activity, node_clocks, runs, samples, spans, tickets
from gpupool.store.transactions import Transaction, upsert_into

_AMOUNTS = (*PEAKS, *SUMS)
_GPUS = msgspec.msgpack.Decoder(tuple[GpuSample, ...])


class Delivery(NamedTuple):
    node: str
    clock: NodeClock
    samples: Sequence[Sample]
    """At least one."""


class ReadingStore:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def activity(self, start_ms: int, end_ms: int, subjects: Collection[str] | None = None) -> list[Activity]:
        """All that overlaps the period, or only that of some subjects."""
        query = select(*(activity.c[name] for name in Activity._fields))
        query = query.where(activity.c.end_ms > start_ms, activity.c.start_ms < end_ms)
        queries = [query]
        if subjects is not None:
            queries = [query.where(activity.c.subject.in_(batch)) for batch in ledger.batches(subjects)]
        with self._transaction() as connection:
            return [Activity(*row) for one in queries for row in connection.execute(one)]

    def effort_of(self, subjects: Collection[str]) -> Effort:
        columns = activity.c
        query = select(*(func.max(columns[one]) for one in PEAKS), *(func.sum(columns[one]) for one in SUMS))
        total = Effort()
        with self._transaction() as connection:
            for batch in ledger.batches(subjects):
                row = connection.execute(query.where(columns.subject.in_(batch))).one()
                if row[0] is not None:
                    total.add(_effort(row))
        return total

    def clocks(self) -> dict[str, NodeClock]:
        with self._transaction() as connection:
            rows = connection.execute(select(node_clocks))
            return {row.node: NodeClock(row.offset_ms, row.until_ms) for row in rows}

    def save(self, deliveries: Sequence[Delivery]) -> None:
        clocks = [
            {"node": node, "offset_ms": clock.offset_ms, "until_ms": clock.until_ms}
            for node, clock, _ in deliveries
        ]
        rows = [
            {"node": one.node, "start_ms": start_ms, "end_ms": end_ms, "gpus": msgspec.msgpack.encode(gpus)}
            for one in deliveries
            for start_ms, end_ms, gpus in one.samples
        ]
        with self._transaction(writes=True) as connection:
            connection.execute(_upsert_clock(connection.dialect.name), clocks)
            connection.execute(insert(samples), rows)

    def unsettled(self, until_ms: int) -> tuple[list[int], int]:
        """The ids of the samples that end by then, each node's together, and when the first begins."""
        query = select(samples.c.id, samples.c.start_ms).where(samples.c.end_ms <= until_ms)
        with self._transaction() as connection:
            rows = connection.execute(query.order_by(samples.c.node, samples.c.id)).all()
        return [row[0] for row in rows], min((row[1] for row in rows), default=until_ms)

    def samples(self, ids: Sequence[int]) -> list[Sample]:
        query = select(samples.c.start_ms, samples.c.end_ms, samples.c.gpus).where(samples.c.id.in_(ids))
        query = query.order_by(samples.c.id)
        with self._transaction() as connection:
            return [Sample(start, end, _GPUS.decode(gpus)) for start, end, gpus in connection.execute(query)]

    def settle(self, ids: Sequence[int], efforts: Mapping[Stretch, Effort]) -> None:
        """The samples go as their sums come, so each counts once."""
        with self._transaction(writes=True) as connection:
            connection.execute(delete(samples).where(samples.c.id.in_(ids)))
            _add(connection, efforts, is_daily=False)

    def keep_newest_samples(self, count: int) -> int:
        """Returns how many were dropped."""
        with self._transaction() as connection:
            query = select(samples.c.id).order_by(samples.c.id.desc()).offset(count).limit(1)
            last_dropped = connection.scalar(query)
        if last_dropped is None:
            return 0
        with self._transaction(writes=True) as connection:
            return connection.execute(delete(samples).where(samples.c.id <= last_dropped)).rowcount

    def oldest_quarters(self, before_ms: int, limit: int) -> list[tuple[Stretch, Effort]]:
        columns = activity.c
        query = select(*(columns[name] for name in (*Stretch._fields, *_AMOUNTS)))
        query = query.where(columns.is_daily == false(), columns.start_ms < before_ms)
        with self._transaction() as connection:
            rows = connection.execute(query.order_by(columns.start_ms).limit(limit))
            return [(Stretch(*row[:3]), _effort(row[3:])) for row in rows]

    def merge(self, quarters: Collection[Stretch], days: Mapping[Stretch, Effort]) -> None:
        keyed = (activity.c.subject == bindparam("of")) & (activity.c.start_ms == bindparam("at"))
        with self._transaction(writes=True) as connection:
            keys = [{"of": one.subject, "at": one.start_ms} for one in quarters]
            connection.execute(delete(activity).where(keyed), keys)
            _add(connection, days, is_daily=True)

    def spans_since(self, at_ms: int) -> list[Span]:
        with self._transaction() as connection:
            still_open = ledger.read_spans(connection, spans.c.end_ms.is_(None))
            return still_open + ledger.read_spans(connection, spans.c.end_ms > at_ms)

    def spans_under(self, prefix: str) -> list[Span]:
        # A range, which the index serves.
        under = (spans.c.subject >= prefix) & (spans.c.subject < prefix[:-1] + chr(ord(prefix[-1]) + 1))
        with self._transaction() as connection:
            return ledger.read_spans(connection, under)

    def spans_starting(self, at_ms: int) -> list[Span]:
        with self._transaction() as connection:
            return ledger.read_spans(connection, spans.c.start_ms == at_ms)

    def run(self, run_id: str) -> Run | None:
        with self._transaction() as connection:
            found = from_rows(connection.execute(select(runs).where(runs.c.id == run_id)), Run)
            return found[0] if found else None

    def tickets(self, ids: Collection[str]) -> list[Ticket]:
        with self._transaction() as connection:
            queries = (select(tickets).where(tickets.c.id.in_(batch)) for batch in ledger.batches(ids))
            return [ticket for one in queries for ticket in from_rows(connection.execute(one), Ticket)]


def _effort(amounts: Sequence[int]) -> Effort:
    return Effort(**dict(zip(_AMOUNTS, amounts, strict=True)))


def _add(connection: Connection, efforts: Mapping[Stretch, Effort], is_daily: bool) -> None:
    if not efforts:
        return
    rows = [
        {**stretch._asdict(), **{name: getattr(effort, name) for name in _AMOUNTS}, "is_daily": is_daily}
        for stretch, effort in efforts.items()
    ]
    connection.execute(_upsert_effort(connection.dialect.name), rows)
    start_ms, end_ms = min(one.start_ms for one in efforts), max(one.end_ms for one in efforts.values())
    pages.discard(connection, start_ms, end_ms)


@cache
def _upsert_effort(dialect: str) -> Executable:
    statement = upsert_into(activity, dialect)
    old, new = activity.c, statement.excluded
    sums = {name: old[name] + new[name] for name in SUMS}
    peaks = {
        name: case((new[name] > old[name], new[name]), else_=func.coalesce(old[name], new[name]))
        for name in PEAKS
    }
    values = {**sums, **peaks, "is_daily": old.is_daily | new.is_daily}
    return statement.on_conflict_do_update(index_elements=list(activity.primary_key), set_=values)


@cache
def _upsert_clock(dialect: str) -> Executable:
    statement = upsert_into(node_clocks, dialect)
    values = {name: statement.excluded[name] for name in ("offset_ms", "until_ms")}
    return statement.on_conflict_do_update(index_elements=[node_clocks.c.node], set_=values)
