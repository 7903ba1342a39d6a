"""Each on SQLite and on PostgreSQL."""

import threading
from dataclasses import replace

import pytest
from sqlalchemy.exc import IntegrityError

from gpupool.domain.errors import Unavailable
from gpupool.domain.event import Event
from gpupool.domain.selection import EventSelection, Window, WorkSelection
from gpupool.domain.specs.parsing import parse_spec
from gpupool.domain.units import DAY_MS
from gpupool.ledger.measures.effort import Effort, Stretch
from gpupool.ledger.measures.node_clock import NodeClock
from gpupool.ledger.measures.samples import Sample
from gpupool.ledger.measures.tallies import Channel, Counts
from gpupool.ledger.periods import Period
from gpupool.store import store as store_module
from gpupool.store.changes import Changes
from gpupool.store.database import open_database
from gpupool.store.readings import Delivery
from gpupool.store.store import Store
from gpupool.store.tallies import Counted
from tests.simulation.world import World, make_nodes
from tests.store.records import execute

HUGE = 2**40


@pytest.fixture
def world(place, monkeypatch):
    monkeypatch.setattr(store_module, "open_database", lambda _: open_database(place))
    yield (made := World(make_nodes(1, 4), {"guarantees": {"g": {"gpus": 1}}, "timezone": "Europe/Oslo"}))
    made.store.close()


def announce(store, *messages):
    store.commit(Changes(events=[Event(1, "kind", "ana", "subject", one) for one in messages]), 1)


def test_everything_live_comes_back_as_it_went_in(world):
    world.job("train", gpus="h100:3", priority="low", memory="1.5G", time_limit="1h30m", save_s=None)
    world.endpoint("chat", replicas=2, guarantee="g", models=["a/b"])
    pool, loaded = world.pool, world.new_pool()
    assert len(pool.reservations) == 2
    for part in ("spec", "nodes", "workloads", "runs", "reservations"):
        assert getattr(loaded, part) == getattr(pool, part)

    # Both are ranges of text, which a server's own collation would order otherwise.
    assert [life.name for life in world.store.endpoint_lives()] == ["chat"]
    assert len(world.store.node_spans(0, 2**62)) == 1
    (job,) = (one for one in pool.workloads.values() if one.kind == "job")
    (run,) = pool.runs_of(job.id)
    run = replace(run, started_ms=1, ended_ms=1 + HUGE, outcome="succeeded")
    job = replace(job, ended_ms=HUGE, name="Train_1", inherited_env={"ODD": "\0"})
    world.store.commit(Changes(workloads={job.id: job}, runs={run.id: run}), 1)
    assert world.store.lengths_of_successes(9) == [(job.project, job.spec.document()["command"], HUGE)]
    found = {
        search: world.store.listings.ended_workloads(
            WorkSelection(kind="job", search=search), Window(0, HUGE)
        )
        for search in ("tRAIN_", "train%", "tra_n")
    }
    assert found == {"tRAIN_": [job], "train%": [], "tra_n": []}


def test_a_commit_is_all_or_nothing(store):
    changes = Changes(
        policy=parse_spec({"kind": "pool", "name": "new"}), events=[Event(1, "k", None, "s", "m")]
    )
    with pytest.raises(IntegrityError):
        store.commit(changes, 1)
    assert store.load().policy.name == "default"


def test_any_text_can_be_saved_and_searched(store):
    announce(store, "Out of\0memory", "100% done", "été")

    def found(search):
        return [event.id for event in store.listings.events(EventSelection(search=search), HUGE)]

    assert (found("OUT OF"), found("0%"), found("été"), found("_")) == ([1], [2], [3], [])
    assert store.events(None, 9)[0].message.endswith("memory")
    assert store.workload("j-\0") is None


def test_sums_are_exact_integers_and_count_once(store):
    channel, counts = Channel("key", "chat", "e-1"), Counts(HUGE, 0, 0, HUGE, 1)
    sent = [store.tallies.add("spool", serial, [Counted(channel, 5, 5, counts)]) for serial in (1, 1, HUGE)]
    assert sent == [True, False, True]
    for _ in range(2):
        (total,) = store.tallies.counted_in(Period(0, DAY_MS)).values()
        assert (total, type(total.requests)) == (Counts(2 * HUGE, 0, 0, 2 * HUGE, 2), int)
        store.tallies.fold(DAY_MS, 10)

    readings, stretch = store.readings, Stretch("run/a", 0, 900_000)
    readings.save([Delivery("n1", NodeClock(0, 20), [Sample(0, 10, ()), Sample(10, 20, ())])])
    assert readings.keep_newest_samples(1) == 1
    for _ in range(2):
        readings.settle(readings.unsettled(20)[0], {stretch: Effort(end_ms=20, energy_mj=HUGE)})
    readings.merge([stretch], {stretch: readings.effort_of(["run/a"])})
    energy_mj = readings.effort_of(["run/a"]).energy_mj
    assert (energy_mj, type(energy_mj), readings.unsettled(20)[0]) == (2 * HUGE, int, [])


def test_a_read_sees_one_moment(store):
    with store._transaction() as connection:
        before = connection.exec_driver_sql("SELECT count(*) FROM events").scalar()
        announce(store, "meanwhile")
        assert connection.exec_driver_sql("SELECT count(*) FROM events").scalar() == before


def test_writers_take_turns(store):
    """Or a page could be made from spans that a commit is just replacing, and be kept."""
    order = []
    writer = threading.Thread(
        target=store.pages.write, args=(Period(0, 9), "b", lambda: order.append(2) or {})
    )
    with store._transaction(writes=True) as connection:
        connection.exec_driver_sql("DELETE FROM pages")
        writer.start()
        writer.join(0.3)
        order.append(1)
    writer.join()
    assert (order, store.pages.read(Period(0, 9), "b")) == ([1, 2], {})


@pytest.mark.parametrize("revision", ["future", "9999"])
def test_a_database_from_a_newer_version_is_refused_untouched(place, store, revision):
    execute(place, f"UPDATE alembic_version SET version_num = '{revision}'")
    with pytest.raises(Unavailable, match="newer gpupool"):
        Store(place)
    assert execute(place, "SELECT * FROM alembic_version") == [(revision,)]


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "pool.db").write_text("not a database" * 100)
    with pytest.raises(Unavailable, match=r"pool\.db: file is not a database"):
        Store(tmp_path / "pool.db")
