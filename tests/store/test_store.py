import sqlite3

import pytest
from sqlalchemy.exc import IntegrityError

from gpupool.domain.errors import Unavailable
from gpupool.domain.event import Event
from gpupool.domain.specs.parsing import parse_spec
from gpupool.store.changes import Changes
from gpupool.store.store import Store
from tests.simulation.world import World, make_nodes


def test_everything_live_comes_back_as_it_went_in():
    world = World(make_nodes(1, 4), {"guarantees": {"g": {"gpus": 1}}, "timezone": "Europe/Oslo"})
    world.job("train", gpus="h100:3", priority="low", memory="1.5G", time_limit="1h30m", save_s=None)
    world.endpoint("chat", replicas=2, guarantee="g", models=["a/b"])
    pool, loaded = world.pool, world.new_pool()
    assert len(pool.reservations) == 2
    for part in ("spec", "nodes", "workloads", "runs", "reservations"):
        assert getattr(loaded, part) == getattr(pool, part)


def test_a_commit_is_all_or_nothing(tmp_path):
    store = Store(tmp_path / "pool.db")
    changes = Changes(
        policy=parse_spec({"kind": "pool", "name": "new"}), events=[Event(1, "k", None, "s", "m")]
    )
    with pytest.raises(IntegrityError):
        store.commit(changes, 1)
    assert store.load().policy.name == "default"


def test_a_database_from_a_newer_version_is_refused_untouched(tmp_path):
    path = tmp_path / "pool.db"
    Store(path).close()
    with sqlite3.connect(path) as connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(Unavailable, match="newer gpupool"):
        Store(path)
    assert sqlite3.connect(path).execute("SELECT * FROM alembic_version").fetchall() == [("future",)]


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "pool.db").write_text("not a database" * 100)
    with pytest.raises(Unavailable, match=r"pool\.db: file is not a database"):
        Store(tmp_path / "pool.db")
