"""A node: its object, its lease, and which pods it takes."""

import asyncio
import re
from collections import Counter
from decimal import Decimal

from tests.support.kubernetes import site
from tests.support.kubernetes.stand_in.api import now

KUBELET_PORT = 10260
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_RENEWAL_S = 10
_UNITS = {"": 1, "m": Decimal("0.001")}
_UNITS |= {unit: 1000**power for power, unit in enumerate("kMGTP", 1)}
_UNITS |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGTP", 1)}


class Node:
    def __init__(self, api, name, gpus, address):
        self._api = api
        self.name, self.address = name, address
        self._capacity = {"cpu": "128", "memory": "2Ti", "ephemeral-storage": "4Ti", "pods": "110"}
        self._capacity |= {site.GPU: str(gpus)} if gpus else {}
        self._labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
        self._labels |= site.GPU_LABELS if gpus else {}
        self.object = None
        """As last seen: a test may change its labels and what is allocatable."""
        self.pods = {}
        self.connected = asyncio.Event()

    async def register(self):
        status = {
            "capacity": self._capacity,
            "allocatable": self._capacity,
            "addresses": [
                {"type": "InternalIP", "address": self.address},
                {"type": "Hostname", "address": self.name},
            ],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": KUBELET_PORT}},
            "conditions": [_readiness("True", "KubeletReady", "kubelet is posting ready status")],
        }
        self.object = self.object or {"metadata": {"name": self.name, "labels": self._labels}}
        self.object["status"] = status
        fresh = {"metadata": {"name": self.name, "labels": self._labels}, "status": status}
        await self._api.attempt("POST", "/api/v1/nodes", fresh)
        lease = {"holderIdentity": self.name, "leaseDurationSeconds": 40}
        await self._api.attempt("POST", _LEASES, {"metadata": {"name": self.name}, "spec": lease})
        await self._renew_lease()
        await self._api.call("PATCH", f"/api/v1/nodes/{self.name}/status", {"status": status})
        self.connected.set()

    async def keep_lease(self):
        while True:
            await asyncio.sleep(_RENEWAL_S)
            await self.connected.wait()
            await self._renew_lease()
            # After a long outage of the API server, the controller may have given the node up.
            if self.connected.is_set() and self.object and not self._reads_ready():
                await self.register()

    async def be_given_up(self):
        """What the node controller writes once a lease has run out. It then adds the taints itself."""
        unknown = _readiness("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.")
        path = f"/api/v1/nodes/{self.name}/status"
        await self._api.call("PATCH", path, {"status": {"conditions": [unknown]}})
        unready = {"type": "Ready", "status": "False", "lastTransitionTime": now()}
        for pod in list(self.pods.values()):
            await self._api.attempt("PATCH", f"{pod.path}/status", {"status": {"conditions": [unready]}})

    def objection_to(self, spec):
        """The reason and the message with which a kubelet refuses this pod, if it does."""
        if not self.object:
            return None
        if not spec.get("nodeSelector", {}).items() <= self.object["metadata"]["labels"].items():
            why = "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"
            return "NodeAffinity", f"Pod was rejected: {why}"
        used = sum((_requests(pod.spec) for pod in self.pods.values() if pod.holds_resources), Counter())
        for resource, wanted in _requests(spec).items():
            capacity = _amount(resource, self.object["status"]["allocatable"].get(resource, "0"))
            if used[resource] + wanted > capacity:
                figures = f"{resource}, requested: {wanted}, used: {used[resource]}, capacity: {capacity}"
                return f"OutOf{resource}", f"Pod was rejected: Node didn't have enough resource: {figures}"
        return None

    def _reads_ready(self):
        conditions = self.object["status"]["conditions"]
        return any(one["type"] == "Ready" and one["status"] == "True" for one in conditions)

    async def _renew_lease(self):
        renewed = {"spec": {"renewTime": now().replace("Z", ".000000Z")}}
        await self._api.attempt("PATCH", f"{_LEASES}/{self.name}", renewed)


def _readiness(status, reason, message):
    times = {"lastHeartbeatTime": now(), "lastTransitionTime": now()}
    return {"type": "Ready", "status": status, "reason": reason, "message": message, **times}


def _requests(spec):
    def of(container):
        requests = container.get("resources", {}).get("requests", {})
        return Counter({resource: _amount(resource, text) for resource, text in requests.items()})

    total = sum(map(of, spec["containers"]), Counter(pods=1))
    for container in spec.get("initContainers", ()):
        total |= of(container)
    return total


def _amount(resource, text):
    number, unit = re.fullmatch(r"(.*\d)(\D*)", text).groups()
    return int(Decimal(number) * _UNITS[unit] * (1000 if resource == "cpu" else 1))
