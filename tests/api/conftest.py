import pytest

pytest.register_assert_rewrite("tests.api.rig")

from tests.api.rig import Api  # noqa: E402 - only now are its asserts explained


@pytest.fixture
def api(tmp_path):
    api = Api(tmp_path)
    with api.http:
        yield api
    api.store.close()
