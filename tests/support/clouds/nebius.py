"""Nebius, over gRPC."""

from contextlib import ExitStack, contextmanager

from nebius.base.options import INSECURE
from nebius.base.resolver import Constant
from nebius.sdk import SDK

from gpupool.domain.specs.clouds.nebius import Nebius
from gpupool.providers.nebius.driver import NebiusCloud
from gpupool.providers.patience import Patience
from tests.support.clouds.nebius_api.catalog import GROUP, IMAGES, PROJECT, SUBNET, Catalog
from tests.support.clouds.nebius_api.machines import Compute
from tests.support.clouds.nebius_api.server import TOKEN, grpc_server

SETTINGS = {"project": PROJECT, "subnet": SUBNET, "image": IMAGES[0], "service_account": "serviceaccount-a"}


class StandIn:
    reservation_id = GROUP
    lacks = ()

    def __init__(self, world, stack):
        self.catalog = Catalog(world)
        self.compute = Compute(world, self.catalog.routes)
        self._address, self._stack = stack.enter_context(grpc_server(self.compute)), stack

    def sdk(self, options=(), **others):
        sdk = SDK(resolver=Constant(self._address), options=[*options, (INSECURE, True)], **others)
        self._stack.callback(sdk.sync_close)
        return sdk

    def driver(self, cluster, credentials=TOKEN, **settings):
        sdk = self.sdk(credentials=credentials, user_agent_prefix="tests")
        return NebiusCloud(Nebius(**SETTINGS | settings), cluster, sdk, Patience(0, 5))

    def unauthorized(self):
        return self.driver("lab", "expired")


@contextmanager
def standing_in(world):
    with ExitStack() as stack:
        yield StandIn(world, stack)
