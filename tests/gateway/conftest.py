import pytest

from gpupool.gateway.process import stop_gateway
from tests.gateway.rig import Rig


@pytest.fixture(scope="session")
def shared_gateway_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    yield folder
    stop_gateway(folder)


@pytest.fixture
def rig(shared_gateway_folder):
    """Tests that leave the gateway's processes alone share them. None may make it log anything."""
    with Rig(shared_gateway_folder) as rig:
        log = shared_gateway_folder / "gateway.log"
        log_start = log.stat().st_size
        yield rig
        rig.publish([], [])
    assert log.read_bytes()[log_start:].decode() == ""


@pytest.fixture
def folder(tmp_path):
    """For a gateway of the test's own. Its path is longer than a Unix socket's address can be."""
    folder = tmp_path / ("deep" * 40) / "gateway"
    yield folder
    stop_gateway(folder)


@pytest.fixture
def own_rig(folder):
    with Rig(folder) as rig:
        yield rig
