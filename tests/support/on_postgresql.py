"""`pytest -p tests.support.on_postgresql` gives every store and live pool a database on PostgreSQL."""

import pytest

from gpupool.store import store
from gpupool.store.database import open_database
from gpupool.store.places import server_at
from tests.support.live_pool import LivePool
from tests.support.postgresql import postgresql


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop():
    """Not a fixture, since deleting hundreds of databases would outlast the last test's time limit."""
    with postgresql() as server, pytest.MonkeyPatch.context() as patch:
        urls, opened, make_pool = {}, [], LivePool.__init__

        def open_there(path):
            if path is None or path not in urls:
                urls[path] = server.new_database()
            # Few tests close their store, and the server takes only so many connections.
            for earlier in opened[-3:]:
                earlier.dispose()
            opened.append(open_database(server_at(urls[path])))
            return opened[-1]

        def make_pool_there(pool, *arguments, **options):
            make_pool(pool, *arguments, **options)
            pool.env["GPUPOOL_DATABASE"] = server.new_database()

        patch.setattr(store, "open_database", open_there)
        patch.setattr(LivePool, "__init__", make_pool_there)
        return (yield)
