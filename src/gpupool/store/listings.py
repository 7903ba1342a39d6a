"""Windows on the long tables, newest first. A search ignores the case of ASCII letters."""

from sqlalchemy import ColumnElement, Connection, func, or_, select

from gpupool.domain.event import Event
from gpupool.domain.selection import EventSelection, Window, WorkSelection
from gpupool.domain.workload import Workload
from gpupool.store.rows import from_rows, workload_from_row
from gpupool.store.schema import events, workloads
from gpupool.store.transactions import Transaction


class Listings:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def ended_workloads(self, wanted: WorkSelection, window: Window) -> list[Workload]:
        columns, letter = workloads.c, wanted.kind[0]
        # An id begins with its kind's first letter. Endpoints are few, so a range of ids finds them faster.
        of_kind = columns.id.between("e-", "e.") if letter == "e" else columns.id.startswith(letter)
        ids = select(columns.id).where(columns.ended_ms.is_not(None), of_kind)
        for name, value in (
            ("final_state", wanted.state),
            ("project", wanted.project),
            ("user", wanted.user),
        ):
            ids = ids.where(columns[name] == value) if value else ids
        order = columns.ended_ms.desc(), columns.id.desc()
        with self._transaction() as connection:
            if search := wanted.search:
                ids = ids.where(_mentions(connection, columns.name, search) | (columns.id == search))
            found = connection.scalars(ids.order_by(*order).offset(window.skip).limit(window.size)).all()
            rows = connection.execute(select(workloads).where(columns.id.in_(found)).order_by(*order))
            return [workload_from_row(row) for row in rows.mappings()]

    def events(self, wanted: EventSelection, count: int) -> list[Event]:
        columns, query = events.c, select(events)
        for name, value in (
            ("kind", wanted.kind),
            ("subject", wanted.node),
            ("workload_id", wanted.workload_id),
        ):
            query = query.where(columns[name] == value) if value else query
        if wanted.node:
            # A job may have a node's name. The function keeps the database to the index of subjects.
            query = query.where(func.coalesce(columns.workload_id, "") == "")
        if wanted.before is not None:
            query = query.where(columns.id < wanted.before)
        with self._transaction() as connection:
            if wanted.search:
                texts = columns.subject, columns.message, columns.actor
                query = query.where(or_(*(_mentions(connection, one, wanted.search) for one in texts)))
            rows = connection.execute(query.order_by(columns.id.desc()).limit(count))
            return from_rows(rows, Event)

    def event_kinds(self) -> list[str]:
        """By stepping through the index, where DISTINCT would read all of it."""
        kinds = [""]
        with self._transaction() as connection:
            while kind := connection.scalar(select(func.min(events.c.kind)).where(events.c.kind > kinds[-1])):
                kinds.append(kind)
        return kinds[1:]


def _mentions(connection: Connection, column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    """SQLite's LIKE ignores case as it is, and `icontains` would have it call lower() on every row."""
    contains = column.contains if connection.dialect.name == "sqlite" else column.icontains
    return contains(text, autoescape=True)
