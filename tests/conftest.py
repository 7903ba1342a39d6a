"""What keeps a run short, and the Slurm test cluster. GPUPOOL_TEST_SLURM=22.05 leaves out other versions."""

import contextlib
import fcntl
import gc
import os
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support.slurm.lab import VERSIONS, chosen_versions, slurm_lab
from tests.support.slurm_pool import SlurmPool

_MEASURED_SECONDS = {
    "cluster/test_on_premises.py": 620,
    "cluster/test_in_a_cloud.py": 380,
    "e2e/slurm/test_repair.py": 220,
    "simulation/test_simulation.py": 180,
    "clouds/test_offline.py": 170,
    "slurm/test_engine_orders.py": 170,
    "e2e/slurm/test_sites.py": 160,
    "engines/test_conformance_jobs.py": 140,
    "demo/test_demo.py": 130,
    "console/test_journeys.py": 130,
    "repair/test_fault_trace.py": 120,
    "kubernetes/test_pool.py": 100,
    "e2e/test_serving.py": 90,
    "kubernetes/test_real_kubelet.py": 90,
    "e2e/slurm/test_from_a_laptop.py": 45,
    "e2e/test_from_a_laptop.py": 60,
    "docs/test_examples.py": 50,
    "gateway/test_llama_server.py": 80,
    "planner/test_public_data.py": 60,
    "e2e/test_control_plane_outage.py": 60,
    "telemetry/test_on_one_machine.py": 50,
    "e2e/test_gateways.py": 40,
    "agent/test_local_monitor.py": 35,
    "api/test_bad_requests.py": 20,
    "api/test_access.py": 20,
    "ledger/test_sums.py": 9,
    "policy/test_properties.py": 7,
}
"""In a full run, of the files whose marks say least about it."""


def pytest_configure(config):
    # Many container images forbid bytecode, and each process would then compile the same modules again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    # As the `gpupool` command does. By default, collecting garbage takes much of an import.
    gc.set_threshold(50_000)
    # xdist would begin with the files that have most tests, and so end with one worker on a long one.
    config.option.loadscopereorder = False


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """One worker compiles a module, and the others load its bytecode."""
    if not isinstance(collector, pytest.Module):
        return (yield)
    with collector.path.open() as source:
        fcntl.flock(source, fcntl.LOCK_EX)
        return (yield)


def pytest_collection_finish():
    # Or each full collection of garbage would walk every module and test.
    gc.freeze()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Parallel workers take the longest files first."""
    if hasattr(config, "workerinput"):
        seconds = defaultdict(float)
        for item in items:
            seconds[item.path] += _guessed_seconds(item)
        seconds |= {Path(__file__).parent / name: known for name, known in _MEASURED_SECONDS.items()}
        items.sort(key=lambda item: (-seconds[item.path], item.path))


def _guessed_seconds(item):
    if timeout := item.get_closest_marker("timeout"):
        return min(timeout.args[0], 600) / 6
    if "slurm_pool" in getattr(item, "fixturenames", ()):
        return 15
    return 2 if item.get_closest_marker("slow") else 0.05


def pytest_itemcollected(item):
    if {"slurm_labs", "slurm_pool"} & set(getattr(item, "fixturenames", ())):
        item.add_marker("slurm")
    if item.get_closest_marker("slurm"):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def _own_variables():
    """A command that is parsed or run in this process leaves its `--pool` or home in the environment."""
    before = {name: os.environ.get(name) for name in ("GPUPOOL_POOL", "GPUPOOL_HOME")}
    yield
    for name, value in before.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})


@pytest.fixture(scope="session")
def slurm_labs():
    """Gives the lab of a version, started on first use and kept until it `is_spent`."""
    labs, lives = {}, {version: contextlib.ExitStack() for version in VERSIONS}

    def lab_of(version):
        if version not in labs or labs[version].is_spent:
            lives[version].close()
            labs[version] = lives[version].enter_context(slurm_lab(version))
        return labs[version]

    with contextlib.ExitStack() as stack:
        for life in lives.values():
            stack.enter_context(life)
        yield lab_of


@pytest.fixture(params=chosen_versions())
def slurm(request, slurm_labs):
    yield from _lend(slurm_labs(request.param))


@pytest.fixture
def slurm_22(slurm_labs):
    if "22.05" not in chosen_versions():
        pytest.skip("GPUPOOL_TEST_SLURM leaves out 22.05")
    yield from _lend(slurm_labs("22.05"))


@pytest.fixture(params=chosen_versions())
def slurm_pool(request):
    """Not yet up, in a lab of its own: a pool changes accounts, and imports all history."""
    marker = request.node.get_closest_marker("lab")
    with (
        slurm_lab(request.param, **(marker.kwargs if marker else {})) as lab,
        lab.entered(),
        SlurmPool(lab) as pool,
    ):
        yield pool


def _lend(lab):
    with lab.entered():
        yield lab
    lab.reset()
