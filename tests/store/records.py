"""A record with something in every table, and ways to look at one behind the store's back."""

from contextlib import contextmanager

from sqlalchemy import JSON, Boolean, LargeBinary, Text, insert, select

from gpupool.store.database import connect
from gpupool.store.schema import metadata
from gpupool.store.transactions import Transactions


@contextmanager
def transaction(place):
    database = connect(place)
    try:
        with Transactions(database, "under test")(writes=True) as connection:
            yield connection
    finally:
        database.dispose()


def execute(place, statement):
    with transaction(place) as connection:
        found = connection.exec_driver_sql(statement)
        return found.all() if found.returns_rows else None


def fill_every_table(place):
    """With values that the databases could disagree on. They make no sense as a pool."""

    def value(column, row):
        awkward = {
            JSON: {"text": "a\0\\\té\n", "number": 2**62 + row, "none": None},
            Boolean: bool(row),
            LargeBinary: b"\0\xff\\",
            Text: f"{row}\t\\N é'%\n",
        }
        return None if column.nullable and row else awkward.get(type(column.type), 2**40 + row)

    with transaction(place) as connection:
        for table in metadata.tables.values():
            connection.execute(
                insert(table), [{one.name: value(one, row) for one in table.c} for row in (0, 1)]
            )


def contents(place):
    with transaction(place) as connection:
        return {
            name: connection.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in metadata.tables.items()
        }
