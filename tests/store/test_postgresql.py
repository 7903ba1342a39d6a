"""What only a server has: a URL, lost connections, restarts and a lock."""

import signal
import sys
import threading
from contextlib import closing

import pytest

from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.event import Event
from gpupool.store.changes import Changes
from gpupool.store.places import server_at
from gpupool.store.postgresql.lock import DatabaseLock
from gpupool.store.store import Store
from tests.store.relay import Relay
from tests.support.postgresql import PASSWORD
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def write(store, message):
    store.commit(Changes(events=[Event(1, "kind", "ana", "subject", message)]), 1)


def written(store):
    return [event.message for event in store.events(None, 99)]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ana:hun@ter2@localhost/pool",
        "postgresql://ana:hun/ter2@localhost/pool",
        "postgresql://ana:hun%ter2@localhost/pool",
        "postgresql://ana:hunter2@[::1/pool",
        "postgresql://localhost/pool?pasword=hunter2",
        "mysql://ana:hunter2@localhost/pool",
        "host=localhost password=hunter2",
    ],
)
def test_a_bad_url_is_refused_and_not_quoted(url):
    with pytest.raises(InvalidInput, match="like postgresql://") as refusal:
        server_at(url)
    assert "ter2" not in str(refusal.value)


def test_without_psycopg_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "gpupool.store.postgresql.server")
    with pytest.raises(Unavailable, match=r"gpupool\[postgresql\]"):
        server_at("postgresql://localhost/pool")


def test_a_refusal_names_the_database_and_its_cause(postgres):
    url = postgres.new_database("TEMPLATE template0 ENCODING LATIN1 LOCALE 'C' LOCALE_PROVIDER libc")
    causes = {
        url: "encoding LATIN1",
        url.replace(PASSWORD, f"{PASSWORD}2"): "password authentication failed",
        f"{url}x": "does not exist",
    }
    for bad, cause in causes.items():
        with pytest.raises(Unavailable, match=f"postgresql://pool@.*{cause}") as refusal:
            Store(server_at(bad))
        assert PASSWORD not in str(refusal.value)


def test_a_commit_whose_answer_is_lost_is_not_said_to_have_failed(postgres):
    with Relay(postgres) as relay, closing(Store(server_at(relay.before(postgres.new_database())))) as store:
        relay.drops_answer_to = b"COMMIT\0"
        with pytest.raises(Unavailable, match="may or may not be saved"):
            write(store, "in doubt")
        eventually(lambda: written(store) == ["in doubt"], "the commit to show")


def test_the_holder_goes_on_after_a_crash_of_the_server_unless_another_had_the_lock(postgres):
    url, is_lost = postgres.new_database(), threading.Event()
    with closing(DatabaseLock(server_at(url))) as first, closing(DatabaseLock(server_at(url))) as second:
        first.claim("pool", is_lost.set)
        store = Store(first)
        write(store, "before")
        assert not second.try_to_take()

        postgres.stop(signal.SIGKILL)
        with pytest.raises(Unavailable, match="nothing was changed"):
            write(store, "while it is down")
        eventually(lambda: not first.is_held, "the holder to notice")
        postgres.start()
        eventually(lambda: first.is_held, "the holder to have its lock again")
        write(store, "after")

        # The holder hangs in the middle of a write, and does not come back for its lock.
        first._is_closed.set()
        first._thread.join()
        hung = store._transaction(writes=True)
        hung.__enter__().exec_driver_sql("DELETE FROM events")
        first._hang_up()
        second._hang_up()
        eventually(second.try_to_take, "the lock to be free")
        second.claim("pool", lambda: None)
        with pytest.raises(Unavailable):
            hung.__exit__(None, None, None)
        second.close()
        # The lock is free again, and still it is too late.
        with pytest.raises(Unavailable, match="another control plane has taken over"):
            write(store, "too late")
        assert (first._beat(), first.is_held, is_lost.is_set()) == (False, False, False)
        assert written(store) == ["before", "after"]
        store.close()
