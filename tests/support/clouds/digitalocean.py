"""DigitalOcean on `World`. It knows no contract's count, and no request is idempotent."""

import re
from contextlib import contextmanager

import pydo
from azure.core.pipeline.policies import HeadersPolicy

from gpupool.domain.specs.clouds.digitalocean import DigitalOcean
from gpupool.providers.digitalocean.api import CLIENT_OPTIONS
from gpupool.providers.digitalocean.driver import DigitalOceanCloud
from gpupool.providers.patience import Patience
from tests.support.clouds.json_server import json_server
from tests.support.clouds.world import PAGE, Full, Throttled

# Only the H200's is documented. The others stand for what support would name.
SIZES = {
    "h100": "gpu-h100x8-640gb-fabric-contracted",
    "h200": "gpu-h200x8-1128gb-fabric-contracted",
    "b200": "gpu-b200x8-1440gb-fabric-contracted",
}
DISKS_GB = {"s-1vcpu-1gb": 25, "gpu-h100x8-640gb": 2046, "g-8vcpu-32gb": 100} | dict.fromkeys(
    SIZES.values(), 2046
)
VPCS = {
    "vpc-1": {"region": "atl1", "ip_range": "10.0.0.0/20"},
    "vpc-2": {"region": "nyc2", "ip_range": "10.1.0.0/20"},
}
IMAGES, SSH_KEYS = ("gpu-h100x8-base", 7001), (501,)
MISSING = 404, {"id": "not_found", "message": "The resource you requested could not be found."}


def refusal(message):
    return 422, {"id": "unprocessable_entity", "message": message}


def _page(call, key, items):
    assert int(call.query["per_page"]) <= 200
    start = (int(call.query["page"]) - 1) * PAGE
    links = {"pages": {"next": "more"}} if start + PAGE < len(items) else {}
    return 200, {key: items[start : start + PAGE], "links": links, "meta": {"total": len(items)}}


class StandIn:
    reservation_id = "declared"
    lacks, url = ("reports", "maintenance", "topology", "listing"), ""

    def __init__(self, world):
        self.world = world
        self.lag = 1
        """For so many looks a new Droplet is unlisted, and is `new`; an action or a destruction goes on."""
        self.before = lambda call: None
        """Sees each request, and may answer it."""
        self.actions = []

    @property
    def size(self):
        return SIZES[self.world.booking.gpu_type]

    @property
    def settings(self):
        declared = {"shape": self.size, "nodes": self.world.booking.nodes}
        named = {"region": "atl1", "vpc": "vpc-1", "firewall_tag": "walled", "ssh_keys": [501]}
        return named | {"image": IMAGES[0], "declared": declared}

    def client(self, token="dummy", options=CLIENT_OPTIONS):
        # The SDK's own policy sends a token only over TLS.
        signer = HeadersPolicy({"Authorization": f"Bearer {token}"})
        return pydo.Client(token, endpoint=self.url, authentication_policy=signer, **options)

    def driver(self, cluster, token="dummy", timeout_s=5, **settings):
        spec = DigitalOcean(**self.settings | settings)
        return DigitalOceanCloud(self.client(token), spec, cluster, Patience(0, timeout_s), token)

    def unauthorized(self):
        return self.driver("lab", "refused")

    def answer(self, call):
        if call.headers["Authorization"] != "Bearer dummy":
            return 401, {"id": "unauthorized", "message": "Unable to authenticate you."}
        with self.world.lock:
            try:
                self.world.admit()
                return self.before(call) or self._route(call)
            except Throttled:
                return 429, {"id": "too_many_requests", "message": "Too many"}, {"retry-after": "1"}
            except Full:
                return refusal("Size is not available in this region.")

    def _route(self, call):
        match call.method, *call.path.split("/")[2:]:
            case "POST", "droplets":
                return self.create(call.body)
            case "GET", "droplets":
                return self._list(call)
            case method, "droplets", id, *rest:
                found = self.world.instances.get(int(id))
                return (
                    self._on_droplet(call, method, found, rest)
                    if found and found.state != "gone"
                    else MISSING
                )
            case "DELETE", "tags", name:
                for one in self.world.live:
                    one.own["body"]["tags"] = [tag for tag in one.own["body"]["tags"] if tag != name]
                return (204, None) if self.world.parts.pop(name, None) else MISSING
            case "GET", *path:
                return self._look_up(call, path)
        raise AssertionError(call)

    def _look_up(self, call, path):
        match path:
            case ["vpcs", id]:
                return (200, {"vpc": VPCS[id]}) if id in VPCS else MISSING
            case ["images", name]:
                return (200, {"image": {}}) if name in map(str, IMAGES) else MISSING
            case ["account", "keys", name]:
                return (200, {"ssh_key": {}}) if name in map(str, SSH_KEYS) else MISSING
        listed = {
            "sizes": [{"slug": slug, "disk": gb, "regions": ["atl1"]} for slug, gb in DISKS_GB.items()],
            "firewalls": [{"tags": []}, {"tags": ["web"]}, {"tags": ["walled"]}],
            "tags": [{"name": name} for name in ("walled", *self.world.parts)],
        }
        return _page(call, path[0], listed[path[0]])

    def create(self, body):
        size, tags = body["size"], body.get("tags", [])
        rules = {
            "You specified an invalid size for Droplet creation.": size in DISKS_GB,
            "You specified an invalid image for Droplet creation.": body["image"] in IMAGES,
            "invalid key identifiers": set(body.get("ssh_keys", [])) <= set(SSH_KEYS),
            "invalid tag": all(re.fullmatch(r"[\w:-]{1,255}", tag, re.ASCII) for tag in tags),
            "user data is too large": len(body.get("user_data", "").encode()) <= 65_536,
            "the VPC is in another region": VPCS[body["vpc_uuid"]]["region"] == body["region"],
        }
        if broken := [message for message, holds in rules.items() if not holds]:
            return refusal(broken[0])
        billing = "on-demand" if size.startswith("gpu-") else "controller"
        if size == self.size and self.world.free_nodes > 0:
            billing = "reserved"
        values = {tag.partition(":")[0]: tag.rpartition(":")[2] for tag in tags}
        own = {"body": body, "unlisted": self.lag, "new": self.lag}
        made = self.world.create(values, body.get("user_data"), billing, "-fabric-" in size, **own)
        made.own["has_failed"] = self.world.takes("failing_operations")
        self.world.parts |= {tag: "tag" for tag in tags if tag != "walled"}
        if self.world.takes("lost_replies"):
            return 500, {"id": "server_error", "message": "Unexpected server-side error"}
        return 202, {"droplet": self._droplet(made)}

    def _list(self, call):
        if "type" in call.query and "tag_name" in call.query:
            return refusal("type cannot be combined with tag_name")
        wants_gpus, tag = call.query.get("type") == "gpus", call.query.get("tag_name")
        found = [one for one in self.world.live if (one.billing != "controller") == wants_gpus]
        found = [one for one in found if tag is None or tag in one.own["body"]["tags"]]
        for one in found if call.query["page"] == "1" else []:
            one.own["is_listed"] = not _counts_down(one.own, "unlisted")
        return _page(call, "droplets", [self._droplet(one) for one in found if one.own.get("is_listed")])

    def _on_droplet(self, call, method, one, rest):
        match method, *rest:
            case ("GET",):
                if "ending" in one.own and not _counts_down(one.own, "ending"):
                    self.world.delete(one)
                    return MISSING
                reply = 200, {"droplet": self._droplet(one)}
                _counts_down(one.own, "new")
                return reply
            case ("DELETE",):
                one.own.setdefault("ending", self.lag)
                return 204, None
            case "GET", "actions":
                status = (
                    "errored" if one.own["has_failed"] else "in-progress" if one.own["new"] else "completed"
                )
                return _page(call, "actions", [{"type": "create", "status": status}])
            case "POST", "actions":
                self.actions.append({"type": call.body["type"], "left": self.lag, "status": "in-progress"})
                return 201, {"action": {"id": len(self.actions), "status": "in-progress"}}
        action = self.actions[int(rest[1]) - 1]
        if action["status"] == "in-progress" and not _counts_down(action, "left"):
            # A graceful `reboot` is not here, since a machine that hangs would not follow it.
            needed = {"power_cycle": "running", "power_on": "stopped"}[action["type"]]
            action["status"] = "completed" if one.state == needed else "errored"
            if one.state == needed:
                (self.world.reboot if needed == "running" else self.world.start)(one)
        return 200, {"action": {"status": action["status"]}}

    def _droplet(self, one):
        body, is_new = one.own["body"], one.own["new"] or one.own["has_failed"]
        addresses = {"public": f"203.0.113.{one.number}", "private": one.address}
        return {
            "id": one.number,
            "status": "new" if is_new else {"running": "active", "stopped": "off"}[one.state],
            "size_slug": body["size"],
            "region": {"slug": body["region"]},
            "tags": body.get("tags", []),
            "networks": {
                "v4": [] if is_new else [{"type": kind, "ip_address": ip} for kind, ip in addresses.items()]
            },
        }


def _counts_down(counts, name):
    """Whether there was any left."""
    was_left = counts[name] > 0
    counts[name] -= was_left
    return was_left


@contextmanager
def standing_in(world):
    stand_in = StandIn(world)
    with json_server(stand_in.answer) as stand_in.url:
        yield stand_in
