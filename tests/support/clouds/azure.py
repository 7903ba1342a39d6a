"""Azure's compute and network services."""

from contextlib import ExitStack, contextmanager

from azure.core.pipeline.policies import HeadersPolicy
from azure.mgmt.compute import ComputeManagementClient
from azure.mgmt.network import NetworkManagementClient

from gpupool.domain.specs.clouds.azure import Azure
from gpupool.providers.azure.driver import CLIENT_OPTIONS, AzureCloud
from gpupool.providers.patience import Patience
from tests.support.clouds.azure_api.catalog import IDENTITY, IMAGE, RESERVATION, SUBNET, Catalog
from tests.support.clouds.azure_api.machines import Machines
from tests.support.clouds.azure_api.manager import SUBSCRIPTION, TOKEN, Manager
from tests.support.clouds.azure_api.parts import Parts
from tests.support.clouds.json_server import json_server

SETTINGS = {
    "subscription": SUBSCRIPTION,
    "resource_group": "Gpus",
    "subnet": SUBNET,
    "identity": IDENTITY,
    "image": IMAGE,
}


class StandIn:
    reservation_id = RESERVATION.lower()
    lacks = ("topology",)

    def __init__(self, world, stack):
        self.manager, self._stack = Manager(world), stack
        self.catalog, self.parts = Catalog(self.manager), Parts(self.manager)
        self.machines = Machines(self.manager, self.catalog, self.parts)
        self.manager.url = stack.enter_context(json_server(self.manager.answer))

    def driver(self, cluster, token=TOKEN, timeout_s=5, **settings):
        # The SDK's own policy sends no token over plain HTTP.
        signing = HeadersPolicy({"Authorization": f"Bearer {token}"})
        here = {"authentication_policy": signing, "polling_interval": 0, "retry_backoff_factor": 0}
        clients = [
            self._stack.enter_context(
                client(object(), SUBSCRIPTION, self.manager.url, **CLIENT_OPTIONS | here)
            )
            for client in (ComputeManagementClient, NetworkManagementClient)
        ]
        return AzureCloud(Azure(**SETTINGS | settings), cluster, *clients, Patience(0, timeout_s))

    def unauthorized(self):
        return self.driver("lab", "expired")


@contextmanager
def standing_in(world):
    with ExitStack() as stack:
        yield StandIn(world, stack)
