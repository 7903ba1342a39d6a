import pytest

from tests.support.offline import offline


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_cloud_driver_passes_its_tests_with_no_way_out():
    command = ["pytest", "-q", "-p", "no:cacheprovider", "tests/clouds/offline"]
    done = offline(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-2000:]
    assert "skipped" not in done.stdout.splitlines()[-1]
