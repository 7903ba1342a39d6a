"""A new database is made from the schema, and an old one by migrations. They must end the same."""

import subprocess
import sys
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from gpupool.store.database import create_schema, open_database
from gpupool.store.schema import metadata
from tests.store.records import execute, transaction

SQLITE = {
    "columns": 'SELECT t.name, c.name, c.type, c."notnull", c.pk '
    "FROM sqlite_master t, pragma_table_xinfo(t.name) c WHERE t.type = 'table'",
    "defaults": "SELECT t.name, c.name, c.dflt_value "
    "FROM sqlite_master t, pragma_table_xinfo(t.name) c WHERE c.dflt_value IS NOT NULL",
    "indexes": 'SELECT t.name, i.name, i."unique", i.partial, c.seqno, c.name, c.desc, c.coll '
    "FROM sqlite_master t, pragma_index_list(t.name) i, pragma_index_xinfo(i.name) c "
    "WHERE t.type = 'table' AND c.key",
    "objects": "SELECT type, name, sql LIKE '%WITHOUT ROWID%', sql LIKE '%AUTOINCREMENT%' FROM sqlite_master",
}
POSTGRESQL = {
    "columns": "SELECT table_name, column_name, data_type, is_nullable, collation_name "
    "FROM information_schema.columns WHERE table_schema = 'public'",
    "defaults": "SELECT table_name, column_name, column_default "
    "FROM information_schema.columns WHERE table_schema = 'public' AND column_default IS NOT NULL",
    "indexes": "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
    "sequences": "SELECT sequencename, data_type::text FROM pg_sequences",
}


def shape(place):
    """All but the order of columns, which no statement relies on."""
    questions = {"revision": "SELECT * FROM alembic_version"} | (
        SQLITE if isinstance(place, Path) else POSTGRESQL
    )
    return {name: set(execute(place, question)) for name, question in questions.items()}


def test_migrations_lead_to_the_schema_and_keep_the_rows(new_place):
    migrated, fresh = new_place(), new_place()
    with transaction(migrated) as connection:
        create_schema(connection, "1")
        connection.exec_driver_sql("INSERT INTO keys VALUES ('k', 'digest', 'chat', 'e', 'ana', 5, NULL)")
    for place in (migrated, fresh):
        open_database(place).dispose()

    with transaction(migrated) as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    assert execute(migrated, "SELECT id, endpoint, priority FROM keys") == [("k", "e", "normal")]
    new, old = shape(fresh), shape(migrated)
    # A migration may have a further default, to fill the rows that it finds.
    assert new.pop("defaults") <= old.pop("defaults")
    assert new == old


@pytest.mark.slow
def test_neither_a_new_database_nor_a_current_one_loads_alembic(tmp_path):
    opening = f"open_database({str(tmp_path / 'pool.db')!r})"
    program = f"import sys; from gpupool.store.database import open_database; {opening}; {opening}; "
    subprocess.run([sys.executable, "-c", program + "assert 'alembic' not in sys.modules"], check=True)
