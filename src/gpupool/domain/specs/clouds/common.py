"""The settings that every cloud has."""

from pydantic import Field

from gpupool.domain.specs.fields import Label, Section

MAX_NODES = 2048
DECLARED = "declared"
"""The id of the reservation that stands for declared capacity."""


class CloudSettings(Section):
    image: Label
    """Of GPU nodes, with NVIDIA's driver and cloud-init."""
    controller_image: Label | None = None
    """The same release of the same system. Default: `image`."""
    controller_shape: Label
    disk_gb: int = Field(200, ge=20, le=65_000)
    public_address: bool = False
    """For the controllers."""
    backup: bool = False


class DeclaredCapacity(Section):
    """A contract that the cloud cannot list or enforce."""

    shape: Label
    nodes: int = Field(ge=1, le=MAX_NODES)
