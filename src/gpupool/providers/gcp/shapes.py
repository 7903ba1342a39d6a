"""The machine types that have a GPU fabric."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Shape:
    gpu_type: str = ""
    gpus: int = 0
    plain_networks: int = 0
    """Besides the cluster's own, each with one gVNIC."""
    rdma_subnets: int = 0
    mtu: int = 8244
    disk_type: str = "pd-balanced"


_SHAPES = {
    "a3-highgpu-8g": Shape("h100", 8, plain_networks=4),
    "a3-megagpu-8g": Shape("h100", 8, plain_networks=8),
    "a3-ultragpu-8g": Shape("h200", 8, 1, rdma_subnets=8, mtu=8896, disk_type="hyperdisk-balanced"),
    "a4-highgpu-8g": Shape("b200", 8, 1, rdma_subnets=8, mtu=8896, disk_type="hyperdisk-balanced"),
}


def shape_named(name: str) -> Shape:
    return _SHAPES.get(name, Shape())
