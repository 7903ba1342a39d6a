"""The control plane's durable record."""

from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, Executable, Select, Table, bindparam, delete, func, insert, or_, select

from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.clusters.ticket import Ticket
from gpupool.domain.credentials import Key, Token
from gpupool.domain.event import Event
from gpupool.domain.health.repair import NodeRecord, Treatment
from gpupool.domain.node import Node
from gpupool.domain.reservation import Reservation
from gpupool.domain.run import Run
from gpupool.domain.secret import Secret
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.workload import Workload
from gpupool.ledger.hours.standing import Quotas
from gpupool.ledger.money.terms import ClosedMonth
from gpupool.ledger.record.facts import Entry, NodeFact, Span, subject_of
from gpupool.ledger.record.replicas import EndpointLife
from gpupool.store import ledger, schema
from gpupool.store.changes import Changes, Snapshot
from gpupool.store.database import open_database
from gpupool.store.listings import Listings
from gpupool.store.pages import PageStore
from gpupool.store.places import Place
from gpupool.store.policies import PolicyHistory
from gpupool.store.readings import ReadingStore
from gpupool.store.rows import from_rows, named, to_row, workload_from_row
from gpupool.store.tallies import TallyStore
from gpupool.store.transactions import Transactions, upsert_into

_Record = TypeVar("_Record")

# Building a statement takes longer than running it, so those of every commit and load are built once.
_ADD_EVENTS = insert(schema.events)
_LIVE_WORKLOADS = (
    select(schema.workloads)
    .where(schema.workloads.c.ended_ms.is_(None))
    .order_by(schema.workloads.c.submitted_ms)
)
_LIVE_RUNS = select(schema.runs).where(schema.runs.c.ended_ms.is_(None))
_RUNS_ENDED_SINCE = select(schema.runs).where(schema.runs.c.ended_ms >= bindparam("at_ms"))
_OPEN_TICKETS = select(schema.tickets).where(schema.tickets.c.closed_ms.is_(None))
_STEWARDSHIP = select(schema.stewardships).order_by(schema.stewardships.c.id.desc()).limit(1)
_NODE_RECORDS = select(schema.node_records.c.record)


class Store:
    def __init__(self, place: Place) -> None:
        self._database = open_database(place)
        self._transaction = Transactions(self._database, str(place or "in memory"))
        self.kind = "sqlite" if place is None or isinstance(place, Path) else "postgresql"
        self._policies = PolicyHistory()
        self.listings = Listings(self._transaction)
        self.pages = PageStore(self._transaction)
        self.readings = ReadingStore(self._transaction)
        self.tallies = TallyStore(self._transaction)

    def close(self) -> None:
        self._database.dispose()

    def commit(self, changes: Changes, now_ms: int) -> None:
        """All of it, or none."""
        marks = {**changes.marks, "changed": now_ms}
        with self._transaction(writes=True) as connection:
            if changes.policy is not None:
                connection.execute(
                    insert(schema.policies), {"applied_ms": now_ms, "spec": changes.policy.document()}
                )
            if changes.stewardship is not None:
                connection.execute(insert(schema.stewardships), to_row(changes.stewardship))
            _save(connection, schema.marks, {name: {"name": name, "at_ms": at} for name, at in marks.items()})
            _save(connection, schema.nodes, changes.nodes)
            records = {
                name: one and {"name": name, "record": one} for name, one in changes.node_records.items()
            }
            _save(connection, schema.node_records, records)
            _save(connection, schema.treatments, changes.treatments)
            _save(connection, schema.workloads, changes.workloads)
            _save(connection, schema.runs, changes.runs)
            _save(connection, schema.reservations, changes.reservations)
            _save(connection, schema.tickets, changes.tickets)
            _save(connection, schema.tokens, changes.tokens)
            _save(connection, schema.keys, changes.keys)
            _save(connection, schema.secrets, changes.secrets)
            _save(connection, schema.closed_months, changes.closed_months)
            if changes.entries:
                ledger.append(connection, changes.entries)
            if changes.events:
                rows = [to_row(event) for event in changes.events]
                connection.execute(_ADD_EVENTS, [{k: v for k, v in row.items() if k != "id"} for row in rows])

    def load(self) -> Snapshot:
        # As a writer, it waits for a commit whose answer was lost.
        with self._transaction(writes=True) as connection:
            marks = {row.name: row.at_ms for row in connection.execute(_all_of(schema.marks))}
            policies = self._policies.read(connection)
            return Snapshot(
                policy=PoolSpec.model_validate(policies.latest),
                stewardship=next(iter(_read(connection, _STEWARDSHIP, Stewardship)), Stewardship()),
                marks=marks,
                nodes=_read(connection, _all_of(schema.nodes, "name"), Node),
                node_records=[msgspec.convert(one, NodeRecord) for one in connection.scalars(_NODE_RECORDS)],
                treatments=_read(connection, _all_of(schema.treatments, "at_ms"), Treatment),
                workloads=_read_workloads(connection, _LIVE_WORKLOADS),
                runs=_read(connection, _LIVE_RUNS, Run),
                reservations=_read(connection, _all_of(schema.reservations), Reservation),
                tickets=_read(connection, _OPEN_TICKETS, Ticket),
                tokens=_read(connection, _all_of(schema.tokens, "created_ms"), Token),
                keys=_read(connection, _all_of(schema.keys, "created_ms"), Key),
                secrets=_read(connection, _all_of(schema.secrets), Secret),
                closed_months=_read(connection, _all_of(schema.closed_months), ClosedMonth),
                cost_centers=dict(policies.cost_centers),
            )

    def workload(self, workload_id: str) -> Workload | None:
        with self._transaction() as connection:
            query = select(schema.workloads).where(schema.workloads.c.id == workload_id)
            return next(iter(_read_workloads(connection, query)), None)

    def latest_named(self, name: str) -> list[Workload]:
        """The newest workload of this name in each project that has had one."""
        table = schema.workloads
        newest = select(func.max(table.c.submitted_ms)).where(table.c.name == name).group_by(table.c.project)
        with self._transaction() as connection:
            query = select(table).where(table.c.name == name, table.c.submitted_ms.in_(newest))
            return _read_workloads(connection, query)

    def ended_workloads(self, limit: int, project: str | None) -> list[Workload]:
        table = schema.workloads
        query = select(table).where(table.c.ended_ms.is_not(None))
        query = query if project is None else query.where(table.c.project == project)
        with self._transaction() as connection:
            return _read_workloads(connection, query.order_by(table.c.ended_ms.desc()).limit(limit))

    def workloads_ended_for(self, reason_codes: Collection[str], since_ms: int) -> list[Workload]:
        """In the order of their ends."""
        columns = schema.workloads.c
        query = select(schema.workloads).where(
            columns.ended_ms >= since_ms, columns.reason_code.in_(reason_codes)
        )
        with self._transaction() as connection:
            return _read_workloads(connection, query.order_by(columns.ended_ms))

    def lengths_of_successes(self, limit: int) -> list[tuple[str, object, int]]:
        """The project, command and milliseconds of the latest jobs that succeeded in their first run."""
        run, job = schema.runs.c, schema.workloads.c
        query = select(job.project, job.spec, run.ended_ms - run.started_ms).join_from(
            schema.runs, schema.workloads, run.workload_id == job.id
        )
        query = query.where(run.ended_ms.is_not(None), run.started_ms.is_not(None), run.attempt == 1)
        query = query.where(run.outcome == "succeeded").order_by(run.ended_ms.desc()).limit(limit)
        with self._transaction() as connection:
            return [(project, spec["command"], ms) for project, spec, ms in connection.execute(query)]

    def endpoint_lives(self) -> tuple[EndpointLife, ...]:
        columns = schema.workloads.c
        query = select(columns.project, columns.name, columns.submitted_ms, columns.ended_ms)
        # An id begins with its kind's first letter. A range, which the index serves: "." follows "-".
        query = query.where(columns.id >= "e-", columns.id < "e.")
        with self._transaction() as connection:
            return tuple(EndpointLife(*row) for row in connection.execute(query))

    def runs_of(self, workload_id: str, first_attempt: int = 1) -> list[Run]:
        table = schema.runs
        query = select(table).where(table.c.workload_id == workload_id, table.c.attempt >= first_attempt)
        with self._transaction() as connection:
            return _read(connection, query.order_by(table.c.attempt), Run)

    def runs_ended_since(self, at_ms: int) -> list[Run]:
        with self._transaction() as connection:
            return from_rows(connection.execute(_RUNS_ENDED_SINCE, {"at_ms": at_ms}), Run)

    def use_since(self, at_ms: int) -> list[tuple[str, int, int, int]]:
        """The team, GPUs, start and end of each run that has ended since, outside guarantees."""
        run = schema.runs.c
        query = select(run.team, run.placements, run.decided_ms, run.ended_ms)
        with self._transaction() as connection:
            rows = connection.execute(query.where(run.ended_ms >= at_ms, ~run.guaranteed))
            return [
                (team, sum(len(one["gpus"]) for one in placements), start_ms, end_ms)
                for team, placements, start_ms, end_ms in rows
            ]

    def events(
        self, after: int | None, limit: int, workload_id: str | None = None, kinds: Collection[str] = ()
    ) -> list[Event]:
        """Oldest first: those that follow `after`, or else the latest."""
        table = schema.events
        query = select(table).limit(limit)
        query = query if workload_id is None else query.where(table.c.workload_id == workload_id)
        query = query.where(table.c.kind.in_(sorted(kinds))) if kinds else query
        with self._transaction() as connection:
            if after is None:
                return _read(connection, query.order_by(table.c.id.desc()), Event)[::-1]
            return _read(connection, query.where(table.c.id > after).order_by(table.c.id), Event)

    def record_begins_ms(self) -> int | None:
        with self._transaction() as connection:
            begins_ms: int | None = connection.scalar(select(func.min(schema.spans.c.start_ms)))
            return begins_ms

    def founded_ms(self) -> int | None:
        """The time of the first observation that was recorded."""
        table = schema.observations
        with self._transaction() as connection:
            at_ms: int | None = connection.scalar(select(table.c.at_ms).order_by(table.c.id).limit(1))
            return at_ms

    def quotas(self) -> tuple[Quotas, ...]:
        """Each time that they changed, oldest first."""
        with self._transaction() as connection:
            return self._policies.read(connection).quotas

    def spans(self, start_ms: int, end_ms: int) -> list[Span]:
        columns = schema.spans.c
        # The sum keeps the database from the index of starts, which would lead through all earlier history.
        began = columns.start_ms + 0 < end_ms
        with self._transaction() as connection:
            ends = columns.end_ms.is_(None), columns.end_ms > start_ms
            return [span for end in ends for span in ledger.read_spans(connection, began & end)]

    def spans_naming(self, user: str, start_ms: int, end_ms: int) -> list[Span]:
        """The runs and losses of one user."""
        columns = schema.spans.c
        is_theirs = columns.fact.contains(f'"user":{msgspec.json.encode(user).decode()}', autoescape=True)
        # This keeps the database from both indexes: a month is much of the table, and is best read in order.
        within = (columns.start_ms + 0 < end_ms) & (func.coalesce(columns.end_ms, end_ms) > start_ms)
        with self._transaction() as connection:
            return ledger.read_spans(connection, within & is_theirs)

    def encoded_spans(self) -> list[tuple[str, int, int | None, str]]:
        with self._transaction() as connection:
            return [tuple(row) for row in connection.execute(select(schema.spans))]

    def node_spans(self, start_ms: int, end_ms: int) -> list[Span]:
        columns = schema.spans.c
        within = (columns.start_ms < end_ms) & or_(columns.end_ms.is_(None), columns.end_ms > start_ms)
        prefix = subject_of(NodeFact, "")
        # A range, which the index serves. "0" follows "/".
        of_nodes = (columns.subject >= prefix) & (columns.subject < prefix.replace("/", "0"))
        with self._transaction() as connection:
            return ledger.read_spans(connection, of_nodes & within)

    def open_spans(self) -> list[Span]:
        with self._transaction() as connection:
            return ledger.read_spans(connection, schema.spans.c.end_ms.is_(None))

    def spans_of(self, subjects: Collection[str]) -> list[Span]:
        with self._transaction() as connection:
            conditions = (schema.spans.c.subject.in_(batch) for batch in ledger.batches(subjects))
            return [span for condition in conditions for span in ledger.read_spans(connection, condition)]

    def tickets_of(self, engine_ids: Collection[str]) -> list[Ticket]:
        table = schema.tickets
        with self._transaction() as connection:
            queries = (
                select(table).where(table.c.engine_id.in_(batch)) for batch in ledger.batches(engine_ids)
            )
            return [ticket for query in queries for ticket in _read(connection, query, Ticket)]

    def whole_ledger(self) -> tuple[list[Entry], list[Span]]:
        with self._transaction() as connection:
            return ledger.read_entries(connection), ledger.read_spans(connection)


@cache
def _all_of(table: Table, *order: str) -> Select[*tuple[object, ...]]:
    return select(table).order_by(*order)


@cache
def _upsert(table: Table, dialect: str) -> Executable:
    statement = upsert_into(table, dialect)
    values = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=values)


def _save(connection: Connection, table: Table, records: Mapping[Any, object]) -> None:
    if not records:
        return
    if kept := [to_row(record) for record in records.values() if record is not None]:
        connection.execute(_upsert(table, connection.dialect.name), kept)
    (key,) = table.primary_key
    for gone in (name for name, record in records.items() if record is None):
        connection.execute(delete(table).where(key == gone))


def _read(connection: Connection, query: Select[*tuple[object, ...]], kind: type[_Record]) -> list[_Record]:
    return from_rows(connection.execute(query), kind)


def _read_workloads(connection: Connection, query: Select[*tuple[object, ...]]) -> list[Workload]:
    return [workload_from_row(row) for row in named(connection.execute(query))]
