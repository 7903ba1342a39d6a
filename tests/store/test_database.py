"""A new database is made from the schema, and an old one by migrations. They must end the same."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from gpupool.store.database import open_database
from gpupool.store.schema import metadata


def shape(path):
    """All but the order of columns, which no statement relies on."""
    questions = {
        "columns": 'SELECT t.name, c.name, c.type, c."notnull", c.pk '
        "FROM sqlite_master t, pragma_table_xinfo(t.name) c WHERE t.type = 'table'",
        "defaults": "SELECT t.name, c.name, c.dflt_value "
        "FROM sqlite_master t, pragma_table_xinfo(t.name) c WHERE c.dflt_value IS NOT NULL",
        "indexes": 'SELECT t.name, i.name, i."unique", i.partial, c.seqno, c.name, c.desc, c.coll '
        "FROM sqlite_master t, pragma_index_list(t.name) i, pragma_index_xinfo(i.name) c "
        "WHERE t.type = 'table' AND c.key",
        "objects": "SELECT type, name, sql LIKE '%WITHOUT ROWID%', sql LIKE '%AUTOINCREMENT%' "
        "FROM sqlite_master",
        "revision": "SELECT * FROM alembic_version",
    }
    with closing(sqlite3.connect(path)) as database:
        return {name: set(database.execute(question)) for name, question in questions.items()}


@pytest.fixture
def migrated(tmp_path):
    """Begun by the first version, and opened by this one."""
    first = create_engine(f"sqlite:///{(path := tmp_path / 'old.db')}")
    with first.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "gpupool.store:migrations")
        command.upgrade(config, "1")
    first.dispose()
    yield (database := open_database(path))
    database.dispose()


def test_migrations_lead_to_the_schema(migrated):
    with migrated.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_new_database_is_like_a_migrated_one(migrated, tmp_path):
    open_database(tmp_path / "new.db").dispose()
    new, old = shape(tmp_path / "new.db"), shape(migrated.url.database)
    # A migration may have a further default, to fill the rows that it finds.
    assert new.pop("defaults") <= old.pop("defaults")
    assert new == old


@pytest.mark.slow
def test_neither_a_new_database_nor_a_current_one_loads_alembic(tmp_path):
    opening = f"open_database({str(tmp_path / 'pool.db')!r})"
    program = f"import sys; from gpupool.store.database import open_database; {opening}; {opening}; "
    subprocess.run([sys.executable, "-c", program + "assert 'alembic' not in sys.modules"], check=True)
