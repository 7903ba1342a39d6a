import importlib

import pytest

from tests.support.clouds.world import World

CLOUDS = ("aws", "gcp", "azure", "nebius", "oci", "digitalocean")


@pytest.fixture
def world():
    return World()


@pytest.fixture(params=CLOUDS)
def stand_in(request, world):
    with importlib.import_module(f"tests.support.clouds.{request.param}").standing_in(world) as served:
        yield served
