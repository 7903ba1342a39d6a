"""The Slurm test cluster as fixtures. GPUPOOL_TEST_SLURM=22.05 leaves out the other versions."""

import contextlib
import functools

import pytest

from tests.support.slurm.lab import chosen_versions, slurm_lab
from tests.support.slurm_pool import SlurmPool


def pytest_itemcollected(item):
    if {"slurm_labs", "slurm_pool"} & set(getattr(item, "fixturenames", ())):
        item.add_marker("slurm")
    if item.get_closest_marker("slurm"):
        item.add_marker("slow")


@pytest.fixture(scope="session")
def slurm_labs():
    """Gives the lab of a version, started on first use and kept for the whole run."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda version: stack.enter_context(slurm_lab(version)))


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
