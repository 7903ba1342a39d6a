import pytest

from tests.simulation.fleet import ClusterFleet, LocalFleet
from tests.simulation.world import make_nodes


def _maker(kind):
    def make(nodes=4, policy=None, **health):
        return kind(make_nodes(nodes, 8), (policy or {}) | {"health": health})

    return make


@pytest.fixture(params=[LocalFleet, ClusterFleet], ids=["local", "cluster"])
def fleet(request):
    return _maker(request.param)


@pytest.fixture
def local():
    return _maker(LocalFleet)


@pytest.fixture
def cluster():
    return _maker(ClusterFleet)
