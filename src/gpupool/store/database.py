"""Opens the database and brings its schema up to date."""

import pkgutil
import sqlite3
from pathlib import Path
from typing import cast

from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, event
from sqlalchemy.exc import DBAPIError

from gpupool.domain.errors import Unavailable
from gpupool.store.migrations import versions
from gpupool.store.schema import metadata

_VERSION_TABLE = """CREATE TABLE alembic_version (
    version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
)"""


def open_database(path: Path | None) -> Engine:
    """With no path it lives in memory, for one thread."""
    if path is None:
        database = create_engine("sqlite://", poolclass=StaticPool)
    else:
        database = create_engine(URL.create("sqlite", database=str(path)), max_overflow=64)
    event.listen(database, "connect", _configure)
    event.listen(database, "begin", _begin)
    # Revisions are numbered from 1, with one script for each.
    latest = str(len(list(pkgutil.iter_modules(versions.__path__))))
    try:
        with database.begin() as connection:
            names = connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars().all()
            if not names:
                _create(connection, latest)
            elif "alembic_version" not in names or _revision(connection) != latest:
                _migrate(connection)
    except DBAPIError as error:
        raise Unavailable(f"cannot open the database {path}: {error.orig}") from None
    return database


def _migrate(connection: Connection) -> None:
    # Importing Alembic and running its scripts would be a seventh of every start.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "gpupool.store:migrations")
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        path = connection.engine.url.database
        raise Unavailable(f"{path} was written by a newer gpupool; upgrade to open it ({error})") from None


def _create(connection: Connection, revision: str) -> None:
    """A test holds this to what the migrations make."""
    metadata.create_all(connection, checkfirst=False)
    connection.exec_driver_sql(_VERSION_TABLE)
    connection.exec_driver_sql("INSERT INTO alembic_version VALUES (?)", (revision,))


def _revision(connection: Connection) -> object:
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    # The driver's own transactions leave out reads and schema changes, so `_begin` opens them instead.
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode=WAL")
    # Intent must be on the disk before the action that follows it.
    connection.execute("PRAGMA synchronous=FULL")


def _begin(connection: Connection) -> None:
    # Through SQLAlchemy, this would cost as much as a short query.
    cast(sqlite3.Connection, connection.connection.driver_connection).execute("BEGIN")
