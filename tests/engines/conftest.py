import contextlib
import functools

import pytest

from tests.engines.bench import LocalBench
from tests.engines.kinds import AS_JOBS
from tests.engines.slurm_bench import JobBench, StepBench, slurm_bench
from tests.engines.slurm_rig import slurm_rig


@pytest.fixture
def local(tmp_path):
    bench = LocalBench(tmp_path)
    yield bench
    bench.clean_up()


@pytest.fixture(scope="module")
def slurm_rigs(slurm_labs):
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda version: stack.enter_context(slurm_rig(slurm_labs(version))))


@pytest.fixture(params=AS_JOBS)
def bench(request):
    """Every engine, for the conformance suite."""
    if request.param == "local":
        yield request.getfixturevalue("local")
        return
    kind, version = request.param.split("-")
    rig = request.getfixturevalue("slurm_rigs")(version)
    with slurm_bench(rig, {"job": JobBench, "step": StepBench}[kind]) as bench:
        yield bench
