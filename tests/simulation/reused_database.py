"""One in-memory database for story after story. A new one must compile every statement again."""

from functools import cache
from unittest import mock

from gpupool.store import store
from gpupool.store.database import open_database
from gpupool.store.schema import metadata

_opened = cache(open_database)


def emptied():
    """A store that is opened within this has it."""
    database = _opened(None)
    with database.begin() as connection:
        for table in metadata.tables.values():
            connection.execute(table.delete())
    return mock.patch.object(store, "open_database", return_value=database)
