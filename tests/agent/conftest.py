import pytest

pytest.register_assert_rewrite("tests.agent.rig")

from tests.agent.rig import Site  # noqa: E402 - only now are its asserts explained


@pytest.fixture
def site(tmp_path):
    """The control plane's end, with no agent yet."""
    site = Site(tmp_path)
    yield site
    site.kill_agent()
    site.stop_plane()


@pytest.fixture
def live(site):
    site.start_agent()
    yield site
    assert "Traceback" not in site.said()
