"""One in-memory database for story after story. A new one must compile every statement again."""

from contextlib import contextmanager
from functools import cache
from unittest import mock

from gpupool.store import store
from gpupool.store.database import open_database
from gpupool.store.schema import metadata


class _OnOneConnection:
    """Taking a connection from the pool costs more than most of a story's transactions."""

    def __init__(self):
        self._connection = open_database(None).connect()

    def execution_options(self, **options):
        return self

    @contextmanager
    def begin(self):
        with self._connection.begin():
            yield self._connection


_opened = cache(_OnOneConnection)


def emptied():
    """A store that is opened within this has it."""
    database = _opened()
    with database.begin() as connection:
        for table in metadata.tables.values():
            connection.execute(table.delete())
    return mock.patch.object(store, "open_database", return_value=database)
