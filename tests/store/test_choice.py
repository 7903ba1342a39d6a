"""A pool never starts on a record that is not its own."""

import os
from contextlib import ExitStack

import msgspec
import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.home import Home
from gpupool.server import settings, succession
from gpupool.server.settings import Settings, UpRequest
from gpupool.store.places import server_at
from gpupool.store.store import Store
from tests.store.records import execute

URL = "postgresql://pool:secret@localhost/pool"


def new_home(folder):
    (home := Home(folder)).control.mkdir(parents=True)
    return home


def found(home, url):
    with ExitStack() as stack:
        tenure = succession.take_turn(home, url, None, stack, pytest.fail)
        tenure.mark_home()
        Store(tenure.place).close()


def test_a_bare_start_remembers_the_server_and_never_falls_back_to_sqlite(tmp_path):
    home = new_home(tmp_path)
    home.pool_id.write_text("1")
    home.settings.write_bytes(msgspec.json.encode(Settings(database=URL)))
    chosen = settings.settle(home, UpRequest())
    assert (chosen.database, "secret" in repr(chosen)) == (URL, False)
    with pytest.raises(InvalidInput, match=r"in PostgreSQL\. To move it"):
        settings.settle(home, UpRequest(database="sqlite"))
    home.settings.unlink()
    with pytest.raises(InvalidInput, match="Give --database its URL"):
        settings.settle(home, UpRequest())


def test_a_pool_on_sqlite_is_not_left_behind_for_an_empty_server(tmp_path):
    (home := new_home(tmp_path)).database.touch()
    with pytest.raises(InvalidInput, match="gpupool restore"):
        settings.settle(home, UpRequest(database=URL))


def test_the_variable_goes_to_no_child(monkeypatch):
    monkeypatch.setenv("GPUPOOL_DATABASE", URL)
    assert (settings.named_database(None), os.environ.get("GPUPOOL_DATABASE")) == (URL, None)


@pytest.mark.slow
def test_a_folder_and_a_database_belong_together(postgres, tmp_path):
    home, own, other = new_home(tmp_path / "a"), postgres.new_database(), postgres.new_database()
    found(home, own)
    with pytest.raises(InvalidInput, match="and holds nothing"):
        found(home, other)
    with pytest.raises(InvalidInput, match="A standby needs the same GPUPOOL_HOME"):
        found(new_home(tmp_path / "b"), own)
    execute(server_at(other), "CREATE TABLE customers (name text)")
    with pytest.raises(InvalidInput, match="another program's tables"):
        found(new_home(tmp_path / "c"), other)
    found(home, own)


@pytest.mark.parametrize(("option", "variable"), [(None, ""), (" ", URL)])
def test_an_empty_name_is_not_taken_for_sqlite(monkeypatch, option, variable):
    monkeypatch.setenv("GPUPOOL_DATABASE", variable)
    with pytest.raises(InvalidInput, match="is empty"):
        settings.named_database(option)
