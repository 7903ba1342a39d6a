import pytest

from tests.support.live_pool import LivePool


@pytest.fixture
def fresh(tmp_path):
    """A home of the test's own, in which no pool has been started."""
    with LivePool(tmp_path) as pool:
        yield pool


@pytest.fixture(scope="module")
def module_pool(request, tmp_path_factory):
    with LivePool(tmp_path_factory.mktemp("pool")) as pool:
        yield pool.up(getattr(request.module, "POLICY", None))


@pytest.fixture
def pool(module_pool):
    """The module's pool of 2x4 GPUs under its POLICY, if it has one. No work is live in it."""
    yield module_pool
    module_pool.stop_all()
    assert module_pool.client.verify().passed
    assert "Traceback" not in (module_pool.home / "control" / "control-plane.log").read_text()
