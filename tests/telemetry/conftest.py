import pytest

from tests.support.stubbed_pool import StubbedPool


@pytest.fixture
def stubbed(tmp_path):
    with StubbedPool(tmp_path) as pool:
        yield pool
        assert "Traceback" not in (pool.home / "control" / "control-plane.log").read_text()
