import os
from contextlib import contextmanager

import pytest

from gpupool.gateway.process import ensure_gateway, stop_gateway
from tests.gateway.rig import Rig

HASTY_LIMITS = {
    "BODY_TIMEOUT_S": 0.3,
    "STALLED_CLIENT_TIMEOUT_S": 0.3,
    "LIFELINE_LAG_S": 0.1,
    "UNREADY_PATIENCE_S": 0.1,
    "UNREADY_SILENCE_S": 0.3,
    "FIRST_TRIAL_S": 0.2,
    "REPORT_FAILING_AFTER_S": 0.4,
    "MAX_CONNECTIONS": 32,
}


@pytest.fixture(scope="session")
def shared_gateway_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    yield folder
    stop_gateway(folder)


@pytest.fixture(scope="session")
def hasty_gateway_folder(tmp_path_factory):
    folder, site = tmp_path_factory.mktemp("hasty-gateway"), tmp_path_factory.mktemp("site")
    (site / "sitecustomize.py").write_text(
        f"from gpupool.gateway import limits\nvars(limits).update({HASTY_LIMITS})\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        ensure_gateway(folder, "127.0.0.1", 0)
    yield folder
    stop_gateway(folder)


@contextmanager
def _shared_rig(folder):
    """Tests that leave the gateway's processes alone share them. None may make it log anything."""
    with Rig(folder) as rig:
        log = folder / "gateway.log"
        log_start = log.stat().st_size
        yield rig
        rig.publish([], [])
    assert log.read_bytes()[log_start:].decode() == ""


@pytest.fixture
def rig(shared_gateway_folder):
    with _shared_rig(shared_gateway_folder) as rig:
        yield rig


@pytest.fixture
def hasty_rig(hasty_gateway_folder):
    """A gateway whose patience is shortened."""
    with _shared_rig(hasty_gateway_folder) as rig:
        yield rig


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
