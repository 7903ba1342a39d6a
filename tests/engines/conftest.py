import pytest

from tests.engines.bench import LocalBench


@pytest.fixture
def local(tmp_path):
    bench = LocalBench(tmp_path)
    yield bench
    bench.clean_up()


@pytest.fixture(params=["local"])
def bench(request):
    """Every engine, for the conformance suite. Each name is a fixture that gives a `Bench`."""
    return request.getfixturevalue(request.param)
