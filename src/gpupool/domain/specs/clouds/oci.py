"""A cluster's `oci` section."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from gpupool.domain.specs.clouds.common import CloudSettings, DeclaredCapacity
from gpupool.domain.specs.clouds.forms import written_like
from gpupool.domain.specs.fields import Label, OneOrMany


def ocid_pattern(kind: str) -> str:
    return rf"ocid1\.({kind})\.[a-z0-9._-]+"


def _ocid(kind: str) -> AfterValidator:
    return written_like(ocid_pattern(kind), f"an OCID that begins with ocid1.{kind.partition('|')[0]}.")


_Compartment = Annotated[Label, _ocid("compartment|tenancy")]
_Image = Annotated[Label, _ocid("image")]
_SecurityGroup = Annotated[Label, _ocid("networksecuritygroup")]


class Oci(CloudSettings):
    region: Annotated[Label, written_like("[a-z]+(-[a-z]+)+-[0-9]+", "a region, such as us-ashburn-1")]
    compartment: _Compartment
    subnet: Annotated[Label, _ocid("subnet")]
    controller_tag: Annotated[Label, written_like(r"[^.\s]+\.[^.\s]+", "a defined tag, as NAMESPACE.KEY")]
    """Only controllers get it, with the cluster's name as its value, for a dynamic group to match."""
    image: _Image
    controller_image: _Image | None = None
    controller_shape: Label = "VM.Standard.E5.Flex"
    controller_ocpus: int = Field(4, ge=1, le=256)
    controller_memory_gb: int = Field(32, ge=4, le=4096)
    disk_gb: int = Field(200, ge=50, le=32_768)
    security_groups: Annotated[tuple[_SecurityGroup, ...], OneOrMany] = Field((), max_length=5)
    compute_cluster: Annotated[Label, _ocid("computecluster")] | None = None
    """An existing RDMA group, such as that of adopted machines. Default: gpupool makes one."""
    reservation_compartment: _Compartment | None = None
    """Where reservations are listed. Default: `compartment`."""
    shape: Label | None = None
    """Which to use of a reservation that holds several GPU shapes."""
    declared: DeclaredCapacity | None = None
    """A pool of hosts that has no reservation."""
    availability_domain: Label | None = None
    """That of `declared`."""

    @model_validator(mode="after")
    def _declared_capacity_has_a_place(self) -> Self:
        if (self.declared is None) != (self.availability_domain is None):
            raise ValueError("give `declared` and `availability_domain` together, or neither")
        return self
