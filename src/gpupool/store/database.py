"""Opens the database and brings its schema up to date."""

import pkgutil
import sqlite3
from typing import cast

from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, event, inspect, text
from sqlalchemy.exc import DBAPIError

from gpupool.domain.errors import Unavailable
from gpupool.store.migrations import versions
from gpupool.store.places import Place, Remote
from gpupool.store.schema import metadata
from gpupool.store.transactions import WRITES, cause_of

VERSION_TABLE = "alembic_version"

_CREATE_VERSION_TABLE = f"""CREATE TABLE {VERSION_TABLE} (
    version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
)"""


def open_database(place: Place) -> Engine:
    database = connect(place)
    try:
        with database.execution_options(**{WRITES: True}).begin() as connection:
            if (revision := revision_of(connection)) is None:
                create_schema(connection, latest_revision())
            elif not is_known(revision):
                raise Unavailable(f"{place} was written by a newer gpupool; upgrade to open it")
            elif revision != latest_revision():
                _migrate(connection, "head")
    except BaseException as error:
        database.dispose()
        if isinstance(error, DBAPIError):
            raise Unavailable(f"cannot open the database {place}: {cause_of(error.orig)}") from None
        raise
    return database


def connect(place: Place) -> Engine:
    """Whatever its schema."""
    if isinstance(place, Remote):
        return place.engine()
    if place is None:
        database = create_engine("sqlite://", poolclass=StaticPool)
    else:
        database = create_engine(URL.create("sqlite", database=str(place)), max_overflow=64)
    event.listen(database, "connect", _configure)
    event.listen(database, "begin", _begin)
    return database


def latest_revision() -> str:
    """Revisions are numbered from 1, with one script for each."""
    return str(len(list(pkgutil.iter_modules(versions.__path__))))


def is_known(revision: str) -> bool:
    return revision.isdecimal() and int(revision) <= int(latest_revision())


def revision_of(connection: Connection) -> str | None:
    if VERSION_TABLE not in inspect(connection).get_table_names():
        return None
    return str(connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar())


def create_schema(connection: Connection, revision: str) -> None:
    """A test holds the latest to what the migrations make."""
    if revision != latest_revision():
        _migrate(connection, revision)
        return
    metadata.create_all(connection, checkfirst=False)
    connection.exec_driver_sql(_CREATE_VERSION_TABLE)
    connection.execute(text(f"INSERT INTO {VERSION_TABLE} VALUES (:revision)"), {"revision": revision})


def _migrate(connection: Connection, revision: str) -> None:
    # Importing Alembic and running its scripts would be a seventh of every start.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "gpupool.store:migrations")
    command.upgrade(config, revision)


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    # The driver's own transactions leave out reads and schema changes, so `_begin` opens them instead.
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode=WAL")
    # Intent must be on the disk before the action that follows it.
    connection.execute("PRAGMA synchronous=FULL")


def _begin(connection: Connection) -> None:
    # Through SQLAlchemy, this would cost as much as a short query.
    cast(sqlite3.Connection, connection.connection.driver_connection).execute("BEGIN")
