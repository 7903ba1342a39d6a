"""A cluster's `azure` section."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from gpupool.domain.specs.clouds.common import CloudSettings, DeclaredCapacity
from gpupool.domain.specs.clouds.forms import written_like
from gpupool.domain.specs.fields import Label, Text

_IN_GROUP = r"(?i)/subscriptions/[\w-]+/resourceGroups/[\w.()-]+/providers/"
_IMAGE_ID = rf"{_IN_GROUP}Microsoft\.Compute/(images|galleries)(/[\w.-]+)+"


def _id_of(path: str) -> AfterValidator:
    pattern = _IN_GROUP + path.replace("NAME", r"[\w.-]+")
    return written_like(pattern, f"its whole id: /subscriptions/ID/resourceGroups/NAME/providers/{path}")


_Subnet = Annotated[Text, _id_of("Microsoft.Network/virtualNetworks/NAME/subnets/NAME")]
_Identity = Annotated[Text, _id_of("Microsoft.ManagedIdentity/userAssignedIdentities/NAME")]
_SecurityGroup = Annotated[Text, _id_of("Microsoft.Network/networkSecurityGroups/NAME")]
_Set = Annotated[Text, _id_of("Microsoft.Compute/(availabilitySets|virtualMachineScaleSets)/NAME")]


class Azure(CloudSettings):
    subscription: Annotated[str, Field(pattern=r"^[0-9a-fA-F-]{36}$")]
    resource_group: Annotated[str, Field(pattern=r"^[\w.()-]{1,90}$")]
    subnet: _Subnet
    """Its region is the cluster's."""
    identity: _Identity
    """The controllers'."""
    controller_shape: Label = "Standard_D8s_v5"
    security_group: _SecurityGroup | None = None
    """For every interface. Default: the subnet's alone."""
    fabric_set: _Set | None = None
    """One that exists, such as that of adopted machines. Default: one is made."""
    declared: DeclaredCapacity | None = None
    zone: Literal["1", "2", "3", 1, 2, 3] | None = None
    """Of the declared capacity."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for image in filter(None, (self.image, self.controller_image)):
            if not re.fullmatch(_IMAGE_ID, image) and not re.fullmatch(r"[\w.-]+(:[\w.-]+){3}", image):
                raise ValueError(f"write the image '{image}' as PUBLISHER:OFFER:SKU:VERSION, or give its id")
        if self.fabric_set and self.fabric_set.split("/")[4].lower() != self.resource_group.lower():
            raise ValueError("a machine must be in its set's resource group. Name that as `resource_group`")
        if self.zone and not self.declared:
            raise ValueError("`zone` is that of `declared` capacity. A reservation has its own")
        return self
