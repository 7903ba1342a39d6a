"""A cluster's `nebius` section."""

from typing import Annotated

from pydantic import field_validator

from gpupool.domain.specs.clouds.common import CloudSettings
from gpupool.domain.specs.fields import Label, OneOrMany


class Nebius(CloudSettings):
    project: Label
    subnet: Label
    service_account: Label
    """The controllers' identity."""
    controller_shape: Label = "cpu-d3/8vcpu-32gb"
    security_groups: Annotated[tuple[Label, ...], OneOrMany] = ()
    """Default: the network's own."""
    gpu_cluster: Label | None = None
    """One that exists, such as that of adopted machines. Default: one is made."""

    @field_validator("controller_shape")
    @classmethod
    def _has_both_parts(cls, shape: str) -> str:
        if shape.count("/") != 1 or not all(shape.split("/")):
            raise ValueError("write it as PLATFORM/PRESET, such as cpu-d3/8vcpu-32gb")
        return shape
