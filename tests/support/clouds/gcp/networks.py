"""Networks, subnets and firewall rules, and what each machine type needs of them."""

from ipaddress import IPv4Network

from tests.support.clouds.gcp.operations import ZONE, Failure, Refusal, last, not_found, require

NICS = {
    "a3-highgpu-8g": ["GVNIC"] * 5,
    "a3-megagpu-8g": ["GVNIC"] * 9,
    "a3-ultragpu-8g": ["GVNIC"] * 2 + ["MRDMA"] * 8,
    "a4-highgpu-8g": ["GVNIC"] * 2 + ["MRDMA"] * 8,
}


class Networks:
    def __init__(self, world):
        self.world = world
        self.kinds = {
            "networks": {"main": {"name": "main"}},
            "subnetworks": {"main": {"name": "main", "network": "main", "ipCidrRange": "10.0.0.0/16"}},
            "firewalls": {},
        }

    def is_rdma(self, link):
        return "networkProfile" in self.kinds["networks"][last(link)]

    def insert(self, kind, body):
        if body["name"] in self.kinds[kind]:
            raise Refusal(409, "alreadyExists", f"{body['name']} already exists")
        if kind == "networks":
            require(body.get("autoCreateSubnetworks") is False, "Only custom networks are served here")
            require(last(body.get("networkProfile", "")) in ("", f"{ZONE}-vpc-roce"), "No such profile")
        elif last(body["network"]) not in self.kinds["networks"]:
            raise Refusal(400, "resourceNotReady", "The network is not ready")
        elif kind == "firewalls":
            require(not self.is_rdma(body["network"]), "A RoCE network takes no firewall rule")

        def effect():
            self.kinds[kind][body["name"]] = self.world.parts[f"{kind}/{body['name']}"] = body
            self.world.changes += 1

        return effect

    def delete(self, kind, name):
        if name not in self.kinds[kind]:
            raise not_found(name)
        users = {
            "networks": [
                one["network"] for k in ("subnetworks", "firewalls") for one in self.kinds[k].values()
            ],
            "subnetworks": [
                nic["subnetwork"] for one in self.world.live for nic in one.own["body"]["networkInterfaces"]
            ],
            "firewalls": [],
        }[kind]

        def effect():
            if name in map(last, users):
                raise Failure("RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", f"{name} is in use")
            del self.kinds[kind][name], self.world.parts[f"{kind}/{name}"]
            self.world.changes += 1

        return effect

    def is_fabric(self, shape, nics):
        """Refuses what cannot be attached, and says whether the rest lets the GPUs talk."""
        for nic in nics:
            if last(nic["subnetwork"]) not in self.kinds["subnetworks"]:
                raise not_found(nic["subnetwork"])
        subnets = [self.kinds["subnetworks"][last(nic["subnetwork"])] for nic in nics]
        ranges = [IPv4Network(one["ipCidrRange"]) for one in subnets]
        require(sum(a.overlaps(b) for a in ranges for b in ranges) == len(ranges), "The subnets overlap")
        plain, rdma = [], set()
        for nic, subnet in zip(nics, subnets, strict=True):
            require((nic.get("nicType") == "MRDMA") == self.is_rdma(subnet["network"]), "Wrong NIC type")
            rdma.add(subnet["network"]) if nic.get("nicType") == "MRDMA" else plain.append(subnet)
        require(len({one["network"] for one in plain}) == len(plain), "Each gVNIC needs a network of its own")
        opened = [
            (rule["network"], source)
            for rule in self.kinds["firewalls"].values()
            for source in rule["sourceRanges"]
            if rule["allowed"] == [{"IPProtocol": "all"}]
        ]
        is_open = all((one["network"], one["ipCidrRange"]) in opened for one in plain[1:])
        return is_open and len(rdma) <= 1 and [nic.get("nicType") for nic in nics] == NICS.get(shape)
