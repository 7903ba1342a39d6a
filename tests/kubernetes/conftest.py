import pytest

from tests.engines.pod_bench import pod_bench
from tests.kubernetes.rig import kubernetes_rig


@pytest.fixture(scope="module")
def rig():
    with kubernetes_rig(nodes={"n1": 4, "n2": 4, "n3": 4}) as rig:
        yield rig


@pytest.fixture
def bench(rig, tmp_path):
    with pod_bench(rig, tmp_path) as bench:
        yield bench
