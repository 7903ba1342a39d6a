"""Opens the database and brings its schema up to date."""

import sqlite3
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, event
from sqlalchemy.exc import DBAPIError

from gpupool.domain.errors import Unavailable


def open_database(path: Path | None) -> Engine:
    """With no path it lives in memory, for one thread."""
    if path is None:
        database = create_engine("sqlite://", poolclass=StaticPool)
    else:
        database = create_engine(URL.create("sqlite", database=str(path)), max_overflow=64)
    event.listen(database, "connect", _configure)
    event.listen(database, "begin", _begin)
    config = Config()
    config.set_main_option("script_location", "gpupool.store:migrations")
    try:
        with database.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError as error:
        raise Unavailable(f"{path} was written by a newer gpupool; upgrade to open it ({error})") from None
    except DBAPIError as error:
        raise Unavailable(f"cannot open the database {path}: {error.orig}") from None
    return database


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    # The driver's own transactions leave out reads and schema changes, so `_begin` opens them instead.
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode=WAL")
    # Intent must be on the disk before the action that follows it.
    connection.execute("PRAGMA synchronous=FULL")


def _begin(connection: Connection) -> None:
    connection.exec_driver_sql("BEGIN")
