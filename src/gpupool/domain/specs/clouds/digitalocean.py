"""A cluster's `digitalocean` section."""

import re
from ipaddress import IPv4Network
from typing import Annotated

from pydantic import AfterValidator, Field

from gpupool.domain.specs.clouds.common import CloudSettings, DeclaredCapacity
from gpupool.domain.specs.fields import Label, OneOrMany

CONTRACT_SIZE = re.compile(
    r"(?P<on_demand>gpu-(?P<type>[a-z0-9]+)x(?P<gpus>[1-9]\d*)-\d+gb)(-[a-z0-9]+)*-contracted"
)


def _check_contract(declared: DeclaredCapacity) -> DeclaredCapacity:
    if not CONTRACT_SIZE.fullmatch(declared.shape):
        raise ValueError(
            f"'{declared.shape}' is not a contract's size, and any other is billed on demand. "
            "Name one such as gpu-h200x8-1128gb-fabric-contracted"
        )
    return declared


def _check_fabric(network: IPv4Network) -> IPv4Network:
    if network.prefixlen != 16:
        raise ValueError("the rails need a /16, such as 192.168.0.0/16")
    return network


class DigitalOcean(CloudSettings):
    region: Label
    vpc: Label
    firewall_tag: Label
    """One that a cloud firewall applies to. Every Droplet has a public address."""
    ssh_keys: Annotated[tuple[Label, ...], Field(min_length=1), OneOrMany]
    """The team's, by id or fingerprint. Without one, root gets a password that is sent by mail."""
    declared: Annotated[DeclaredCapacity, AfterValidator(_check_contract)]
    fabric_network: Annotated[IPv4Network, AfterValidator(_check_fabric)] = IPv4Network("192.168.0.0/16")
    controller_shape: Label = "g-8vcpu-32gb"
    disk_gb: int = Field(100, ge=20, le=65_000)
    """The least: a Droplet's disk comes with its size."""
