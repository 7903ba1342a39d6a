import pytest

pytest.register_assert_rewrite("tests.api.rig", "tests.console.rig")

from tests.console.rig import Site  # noqa: E402 - only now are its asserts explained


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.console.close()
    site.store.close()
