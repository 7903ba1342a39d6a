"""The whole record from a server into an SQLite file, and back. Each way is one transaction."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import cast

from sqlalchemy import Connection, Engine, MetaData, Table

from gpupool.domain.errors import Unavailable
from gpupool.store import database
from gpupool.store.postgresql.lock import TABLE, DatabaseLock
from gpupool.store.postgresql.server import Server, Session
from gpupool.store.schema import metadata
from gpupool.store.transactions import Transactions

_ROWS_A_FETCH = 2000


def copy_out(server: Server, target: Path) -> str:
    """With the schema that it has, which is an older one before an upgrade. Returns its revision."""
    with ExitStack() as stack:
        source = _begin(stack, server.engine(), server)
        if (revision := database.revision_of(source)) is None or not database.is_known(revision):
            raise Unavailable(f"{server} was written by a newer gpupool, or by none; upgrade to copy it")
        target.touch(0o600)
        copy = _begin(stack, database.connect(target), target, writes=True)
        database.create_schema(copy, revision)
        tables = MetaData()
        tables.reflect(copy, only=lambda name, _: name != database.VERSION_TABLE)
        for table in tables.tables.values():
            names = _column_names(table)
            order = ", ".join(f'"{column.name}"' for column in table.primary_key)
            query = f'SELECT {names} FROM "{table.name}" ORDER BY {order}'
            insert = f'INSERT INTO "{table.name}" ({names}) VALUES ({", ".join("?" * len(table.c))})'
            with source.exec_driver_sql(query, execution_options={"stream_results": True}) as found:
                for rows in found.partitions(_ROWS_A_FETCH):
                    copy.exec_driver_sql(insert, list(map(tuple, rows)))
        return revision


def copy_in(
    path: Path, lock: DatabaseLock, pool_id: str, as_its_user: Callable[[], AbstractContextManager[None]]
) -> None:
    """In place of the pool's tables. The file is first brought up to date."""
    with ExitStack() as stack:
        source = _begin(stack, database.open_database(path), path)
        with as_its_user():
            target = _begin(stack, lock.engine(), lock, writes=True)
        _drop_tables(target)
        database.create_schema(target, database.latest_revision())
        session = cast(Session, target.connection.driver_connection)
        for table in metadata.tables.values():
            names = _column_names(table)
            with (
                lock.server.explained(),
                session.cursor().copy(f'COPY "{table.name}" ({names}) FROM STDIN') as copy,
            ):
                for row in source.exec_driver_sql(f'SELECT {names} FROM "{table.name}"'):
                    copy.write_row(row)
            if (serial := table.autoincrement_column) is not None:
                sequence = f"pg_get_serial_sequence('{table.name}', '{serial.name}')"
                target.exec_driver_sql(f'SELECT setval({sequence}, max("{serial.name}")) FROM "{table.name}"')
            target.exec_driver_sql(f'ANALYZE "{table.name}"')
        target.exec_driver_sql(f"UPDATE {TABLE} SET pool = %s", (pool_id,))


def _begin(stack: ExitStack, engine: Engine, name: object, writes: bool = False) -> Connection:
    stack.callback(engine.dispose)
    return stack.enter_context(Transactions(engine, str(name))(writes))


def _column_names(table: Table) -> str:
    return ", ".join(f'"{column.name}"' for column in table.c)


def _drop_tables(connection: Connection) -> None:
    for name in (*metadata.tables, database.VERSION_TABLE):
        connection.exec_driver_sql(f'DROP TABLE IF EXISTS "{name}"')
