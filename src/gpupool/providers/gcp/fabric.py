"""The networks that carry the GPUs' traffic. They take no labels, so a description says whose they are."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Network
from typing import Any

from google.cloud import compute_v1 as compute

from gpupool.domain.errors import Conflict, InvalidInput, NotFound, Unavailable
from gpupool.providers.cloud import CLUSTER_TAG
from gpupool.providers.gcp.api import Api, every
from gpupool.providers.gcp.shapes import shape_named

_SUBNET_PREFIX = 20


@dataclass(frozen=True, slots=True)
class _Network:
    name: str
    mtu: int
    is_rdma: bool
    ranges: dict[str, str]
    """Of its subnets, by name."""


class Fabric:
    def __init__(self, api: Api, cluster: str) -> None:
        self._api, self._cluster, self._mark = api, cluster, f"{CLUSTER_TAG}={cluster}"
        self._project = f"projects/{api.settings.project}"
        clients, project = api.clients, {"project": api.settings.project}
        # In the order of their removal.
        self._kinds: dict[str, tuple[Any, dict[str, str]]] = {
            "firewall": (clients.firewalls, project),
            "subnetwork": (clients.subnetworks, project | {"region": api.settings.region}),
            "network": (clients.networks, project),
        }

    def parts(self, shape: str) -> list[str]:
        return [
            f"RDMA network {one.name}, with {len(one.ranges)} subnets"
            if one.is_rdma
            else f"network {one.name}, with a subnet and a firewall rule"
            for one in self._layout(shape)
        ]

    def interfaces(self, shape: str) -> list[compute.NetworkInterface]:
        subnets = f"{self._project}/regions/{self._api.settings.region}/subnetworks"
        return [
            compute.NetworkInterface(
                subnetwork=f"{subnets}/{name}", nic_type="MRDMA" if one.is_rdma else "GVNIC"
            )
            for one in self._layout(shape)
            for name in one.ranges
        ]

    def prepare(self, shape: str) -> None:
        there = {kind: self._descriptions(kind) for kind in self._kinds}
        wanted = [self._resources(network) for network in self._layout(shape)]
        for kind, resource in (one for resources in wanted for one in resources):
            if there[kind].get(resource["name"], self._mark) != self._mark:
                raise InvalidInput(
                    f"{kind} {resource['name']} exists, and was not made for this cluster. "
                    "Remove it, or give the cluster another name"
                )

        def make(resources: list[tuple[str, dict[str, Any]]]) -> None:
            for kind, resource in resources:
                if resource["name"] not in there[kind]:
                    self._make(kind, resource)

        # Networks are made side by side, but each takes one change at a time.
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(make, wanted))

    def remove(self) -> list[str]:
        removed = []
        for kind, (client, where) in self._kinds.items():
            for name, description in self._descriptions(kind).items():
                if description == self._mark:
                    with suppress(NotFound):
                        self._api.change(
                            f"delete {kind} {name}", client.delete_unary, **where, **{kind: name}
                        )
                    removed.append(f"{kind} {name}")
        return removed

    def _layout(self, shape_name: str) -> list[_Network]:
        shape = shape_named(shape_name)
        ranges = map(str, IPv4Network(self._api.settings.fabric_range).subnets(new_prefix=_SUBNET_PREFIX))
        names = [f"{self._cluster}-gpu-{number}" for number in range(1, shape.plain_networks + 1)]
        networks = [_Network(name, shape.mtu, False, {name: next(ranges)}) for name in names]
        if shape.rdma_subnets:
            name = f"{self._cluster}-rdma"
            rails = {f"{name}-{number}": next(ranges) for number in range(1, shape.rdma_subnets + 1)}
            networks.append(_Network(name, shape.mtu, True, rails))
        return networks

    def _resources(self, network: _Network) -> list[tuple[str, dict[str, Any]]]:
        own = {"name": network.name, "mtu": network.mtu, "auto_create_subnetworks": False}
        inside = {"network": f"{self._project}/global/networks/{network.name}"}
        subnets: list[tuple[str, dict[str, Any]]] = [
            ("subnetwork", inside | {"name": name, "ip_cidr_range": addresses})
            for name, addresses in network.ranges.items()
        ]
        if network.is_rdma:  # It lets all traffic in, and takes no firewall rule.
            profile = f"{self._project}/global/networkProfiles/{self._api.settings.zone}-vpc-roce"
            return [("network", own | {"network_profile": profile}), *subnets]
        rule = {
            "name": network.name,
            "source_ranges": list(network.ranges.values()),
            "allowed": [{"I_p_protocol": "all"}],
        }
        return [("network", own), *subnets, ("firewall", {**inside, **rule})]

    def _descriptions(self, kind: str) -> dict[str, str]:
        client, where = self._kinds[kind]
        found: list[Any] = every(f"list {kind}s", client.list, ("name", "description"), **where)
        return {one.name: one.description for one in found}

    def _make(self, kind: str, resource: dict[str, Any]) -> None:
        client, where = self._kinds[kind]
        body = {f"{kind}_resource": resource | {"description": self._mark}}
        try:
            self._api.change(f"make {kind} {resource['name']}", client.insert_unary, **where, **body)
        except Conflict as error:  # An earlier try may be making it. The next will see whose it is.
            raise Unavailable(error.message) from error
