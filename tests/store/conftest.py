import pytest

from gpupool.store.places import server_at
from gpupool.store.store import Store
from tests.support.postgresql import postgresql


@pytest.fixture(scope="session")
def postgres():
    with postgresql() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def new_place(request, tmp_path_factory):
    """Makes empty places for a record, all of one kind."""
    if request.param == "sqlite":
        return lambda: tmp_path_factory.mktemp("record") / "pool.db"
    server = request.getfixturevalue("postgres")
    return lambda: server_at(server.new_database())


@pytest.fixture
def place(new_place):
    return new_place()


@pytest.fixture
def store(place):
    yield (opened := Store(place))
    opened.close()
