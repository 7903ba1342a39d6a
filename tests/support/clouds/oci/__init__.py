"""A stand-in for OCI's Core Services and Work Requests APIs."""

from contextlib import contextmanager
from functools import cache

from cryptography.hazmat.primitives.asymmetric import rsa

from gpupool.domain.specs.clouds.oci import Oci
from gpupool.providers.oci.api import Clients
from gpupool.providers.oci.driver import OciCloud
from gpupool.providers.patience import Patience
from oci.auth.signers import SecurityTokenSigner
from tests.support.clouds.json_server import HangUp, json_server
from tests.support.clouds.oci.capacity import RESERVATION, Capacity
from tests.support.clouds.oci.instances import Instances
from tests.support.clouds.oci.wire import COMPARTMENT, TENANCY, Refusal, ocid, unseen
from tests.support.clouds.world import Throttled, page

SETTINGS = {
    "region": "us-ashburn-1",
    "compartment": COMPARTMENT,
    "subnet": ocid("subnet", "public"),
    "image": ocid("image", "gpu"),
    "controller_tag": "gpupool.controller",
}
_FILTERS = ("displayName", "instanceId", "resourceId", "availabilityDomain")
_COLLECTIONS = ("computeHosts", "computeClusters")


@cache
def private_key():
    return rsa.generate_private_key(65537, 1024)  # Short, since every request is signed.


class CoreServices:
    reservation_id, lacks = RESERVATION, ()

    def __init__(self, world):
        self.world, self.url, self.calls = world, None, []
        self.refusals = {}
        """By the kind of resource, or by a method and that."""
        self.is_list_stale = False
        self.capacity = Capacity(world)
        self.instances = Instances(world, self.capacity)

    def driver(self, cluster, token="dummy", **settings):
        config = {"region": SETTINGS["region"], "tenancy": TENANCY}
        clients = Clients(config, signer=SecurityTokenSigner(token, private_key()), service_endpoint=self.url)
        return OciCloud(Oci(**SETTINGS | settings), cluster, clients, Patience(0, 5))

    def unauthorized(self):
        return self.driver("lab", token="stale")

    def answer(self, call):
        _, _, kind, id, *_ = [*call.path.split("/"), ""]
        with self.world.lock:
            self.calls.append(call)
            try:
                self.world.admit()
                if 'keyId="ST$dummy"' not in call.headers["authorization"]:
                    raise Refusal(401, "NotAuthenticated", "The required information was not provided")
                if refusal := self.refusals.get(kind) or self.refusals.get((call.method, kind)):
                    raise refusal
                return self._serve(call, kind, id)
            except Throttled:
                return Refusal(429, "TooManyRequests", "Too many requests for the user").reply
            except Refusal as refusal:
                return refusal.reply

    def _serve(self, call, kind, id):
        if kind == "instances" and (id or call.method == "POST"):
            return self._instance(call, id)
        if call.method == "POST":
            return 200, self.capacity.make_compute_cluster(call.body)
        if call.method == "DELETE":
            return 204, self.capacity.delete_compute_cluster(id)
        if kind == "workRequests" and id:
            return 200, [{"code": "InternalError", "message": self.instances.failure}]
        if not id:
            return self._list(call, kind)
        if found := [one for one in self._all(kind) if one["id"] == id]:
            return 200, found[0]
        raise unseen()

    def _instance(self, call, id):
        instances = self.instances
        if not id:
            one = instances.launch(call.body, call.headers["opc-retry-token"])
            if self.world.takes("lost_replies"):
                raise HangUp
            return 200, instances.shown(one)
        one = instances.at(id)
        if call.method == "GET":
            return 200, instances.look(one), {"etag": str(one.own["version"])}
        if call.method == "DELETE":
            return 204, instances.terminate(one, call.query)
        if call.method == "PUT":
            instances.update(one, call.body, call.headers["if-match"])
        else:
            instances.act(one, call.query["action"])
        return 200, instances.shown(one)

    def _list(self, call, kind):
        if call.query.get("compartmentId", COMPARTMENT) != (
            TENANCY if kind == "computeHosts" else COMPARTMENT
        ):
            raise unseen()
        wanted = {key: call.query[key] for key in _FILTERS if key in call.query}
        found = [one for one in self._all(kind) if all(one[key] == value for key, value in wanted.items())]
        items, token = page(found, call.query.get("page"))
        items = [{key: one[key] for key in one if key != "instanceReservationConfigs"} for one in items]
        return (
            200,
            {"items": items} if kind in _COLLECTIONS else items,
            {"opc-next-page": token} if token else {},
        )

    def _all(self, kind):
        everyone, vnics = self.world.instances.values(), self.instances.vnics()
        return {
            "instances": lambda: [] if self.is_list_stale else list(map(self.instances.shown, everyone)),
            "computeCapacityReservations": self.capacity.reservations,
            "computeHosts": self.capacity.hosts,
            "computeClusters": self.capacity.compute_clusters.values,
            "instanceMaintenanceEvents": self.instances.events,
            "vnics": lambda: vnics,
            "vnicAttachments": lambda: [
                {"instanceId": one["instanceId"], "vnicId": one["id"], "lifecycleState": "ATTACHED"}
                for one in vnics
            ],
            "privateIps": lambda: [
                {"vnicId": one["id"], "ipAddress": one["privateIp"], "isPrimary": True} for one in vnics
            ],
            "workRequests": lambda: [
                {"id": "work", "resourceId": ocid("instance", one.number), "status": "FAILED"}
                for one in everyone
                if one.own["fails"]
            ],
            "subnets": lambda: [
                {"id": ocid("subnet", name), "displayName": name, "prohibitPublicIpOnVnic": name == "private"}
                for name in ("public", "private")
            ],
            "networkSecurityGroups": list,
            "images": lambda: [{"id": SETTINGS["image"], "displayName": "gpu"}],
            "shapes": lambda: [
                {"shape": name} for name in ("BM.GPU.H100.8", "VM.Other.2", "VM.Standard.E5.Flex")
            ],
        }[kind]()


@contextmanager
def standing_in(world):
    services = CoreServices(world)
    with json_server(services.answer) as services.url:
        yield services
