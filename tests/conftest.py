"""The order of files, and the Slurm test cluster. GPUPOOL_TEST_SLURM=22.05 leaves out the other versions."""

import contextlib
from collections import Counter

import pytest

from tests.support.slurm.lab import VERSIONS, chosen_versions, slurm_lab
from tests.support.slurm_pool import SlurmPool


def pytest_configure(config):
    # xdist would begin with the files that have most tests, and so end with one worker on a long one.
    config.option.loadscopereorder = False


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Parallel workers take the longest files first."""
    if hasattr(config, "workerinput"):
        seconds = Counter()
        for item in items:
            seconds[item.path] += _guessed_seconds(item)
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
