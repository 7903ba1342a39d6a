import contextlib
import functools

import pytest

from tests.engines.bench import LocalBench
from tests.engines.kinds import AS_JOBS, NOT_FOR_PODS
from tests.engines.pod_bench import pod_bench
from tests.engines.slurm_bench import JobBench, StepBench, slurm_bench
from tests.engines.slurm_rig import slurm_rig
from tests.kubernetes.rig import kubernetes_rig


@pytest.fixture
def local(tmp_path):
    bench = LocalBench(tmp_path)
    yield bench
    bench.clean_up()


@pytest.fixture(scope="module")
def slurm_rigs(slurm_labs):
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda version: stack.enter_context(slurm_rig(slurm_labs(version))))


@pytest.fixture(scope="module")
def pod_rig():
    with kubernetes_rig() as rig:
        yield rig


@pytest.fixture(params=AS_JOBS)
def bench(request):
    """Every engine, for the conformance suite."""
    if request.param == "local":
        yield request.getfixturevalue("local")
        return
    if request.param == "kubernetes":
        if reason := NOT_FOR_PODS.get(request.node.originalname):
            pytest.skip(reason)
        with pod_bench(request.getfixturevalue("pod_rig"), request.getfixturevalue("tmp_path")) as bench:
            yield bench
        return
    kind, version = request.param.split("-")
    rig = request.getfixturevalue("slurm_rigs")(version)
    with slurm_bench(rig, {"job": JobBench, "step": StepBench}[kind]) as bench:
        yield bench
