"""A stand-in for Compute Engine's REST API."""

import re
import uuid
from contextlib import contextmanager

from google.auth.credentials import AnonymousCredentials

from gpupool.domain.specs.clouds.gcp import Gcp
from gpupool.providers.gcp.api import Clients
from gpupool.providers.gcp.driver import GcpCloud
from gpupool.providers.patience import Patience
from tests.support.clouds.gcp.instances import Instances
from tests.support.clouds.gcp.networks import Networks
from tests.support.clouds.gcp.operations import PROJECT, REGION, ZONE, Operations, Refusal, not_found, require
from tests.support.clouds.gcp.reservations import NAME, Reservations
from tests.support.clouds.json_server import HangUp, json_server
from tests.support.clouds.world import Throttled, page

SETTINGS = {
    "project": PROJECT,
    "zone": ZONE,
    "subnetwork": "main",
    "service_account": "head@acme.iam.gserviceaccount.com",
    "image": "projects/pictures/global/images/family/gpu",
}
_PATH = re.compile("/compute/v1/projects/([^/]+)/(global|zones/[^/]+|regions/[^/]+)/([^/]+)/?(.*)")


class _Bearer(AnonymousCredentials):
    def __init__(self, token):
        super().__init__()
        self._bearer = token

    def before_request(self, request, method, url, headers):
        headers["authorization"] = f"Bearer {self._bearer}"

    def refresh(self, request):
        pass


class ComputeEngine:
    reservation_id, lacks = NAME, ()

    def __init__(self, world):
        self.world, self.url, self.calls = world, None, []
        self.refusals = {}
        """For every request whose path has these words."""
        self.operations, self.networks, self.reservations = Operations(), Networks(world), Reservations(world)
        self.instances = Instances(world, self.networks, self.reservations, self.operations)

    def driver(self, cluster, token="dummy", timeout_s=5, **settings):
        clients = Clients(credentials=_Bearer(token), client_options={"api_endpoint": self.url})
        return GcpCloud(Gcp(**SETTINGS | settings), cluster, clients, Patience(0, timeout_s))

    def unauthorized(self):
        return self.driver("lab", token="stale")

    def answer(self, call):
        with self.world.lock:
            self.calls.append(call)
            try:
                self.world.admit()
                if call.headers["authorization"] != "Bearer dummy":
                    raise Refusal(401, "authError", "Invalid Credentials")
                for words, refusal in self.refusals.items():
                    if words in call.path:
                        raise refusal
                return 200, self._serve(call, *_PATH.fullmatch(call.path).groups())
            except Throttled:
                return Refusal(403, "rateLimitExceeded", "Rate Limit Exceeded").reply
            except Refusal as refusal:
                return refusal.reply

    def _serve(self, call, project, scope, kind, rest):
        owners = {"images": "pictures", "reservations": self.reservations.owner}
        owner = owners.get("reservations" if kind == "futureReservations" else kind, PROJECT)
        if project != owner or scope not in ("global", f"zones/{ZONE}", f"regions/{REGION}"):
            raise not_found(call.path)
        if call.method == "GET":
            return self._get(scope, kind, rest) if rest else self._list(call, kind)
        if "requestId" in call.query:
            require(uuid.UUID(call.query["requestId"]).int, "The request id must not be zero")
        operation = self.operations.by_request_id.get(call.query.get("requestId"))
        operation = operation or self.operations.begin(call, scope, *self._change(call, kind, rest))
        if kind == "instances" and not rest and self.world.takes("lost_replies"):
            raise HangUp
        return operation

    def _change(self, call, kind, rest):
        if kind != "instances":
            return kind, self.networks.delete(kind, rest) if rest else self.networks.insert(kind, call.body)
        if not rest:
            return "insert", self.instances.insert(call.body)
        name, _, verb = rest.partition("/")
        one, verb = self.instances.named(name), verb or "delete"
        return verb, self.instances.act(verb, one, call), str(one.number)

    def _get(self, scope, kind, name):
        if kind == "operations":
            return self.operations.look(scope, name)
        if kind == "instances":
            return self.instances.shown(self.instances.named(name))
        known = self.networks.kinds | {
            "images": {"family/gpu": {"diskSizeGb": "50"}, "plain": {"diskSizeGb": "10"}},
            "machineTypes": {"n2-standard-8": {"guestCpus": 8}},
        }
        if name not in known[kind]:
            raise not_found(name)
        return known[kind][name]

    def _list(self, call, kind):
        items, token = page(self._all(kind, call.query.get("filter", "")), call.query.get("pageToken"))
        if mask := call.headers["x-goog-fieldmask"]:
            kept = mask.split(",")
            items = [{key: one[key] for key in one if f"items.{key}" in kept} for one in items]
            token = token if "nextPageToken" in kept else None
        return {"items": items, "nextPageToken": token}

    def _all(self, kind, wanted):
        if kind == "operations":
            return self.operations.about(re.fullmatch(r"targetId = (\d+)", wanted)[1])
        if kind == "instances":
            label, value = re.fullmatch(r'(?:labels\.(\S+) = "(.*)")?', wanted).groups()
            return [self.instances.shown(one) for one in self.world.live if one.tags.get(label) == value]
        if kind in self.networks.kinds:
            return list(self.networks.kinds[kind].values())
        return self.reservations.listed() if kind == "reservations" else self.reservations.futures()


@contextmanager
def standing_in(world):
    engine = ComputeEngine(world)
    with json_server(engine.answer) as engine.url:
        yield engine
