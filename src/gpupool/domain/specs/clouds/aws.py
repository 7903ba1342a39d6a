"""A cluster's `aws` section."""

from typing import Annotated

from pydantic import Field

from gpupool.domain.specs.clouds.common import CloudSettings
from gpupool.domain.specs.fields import Label, OneOrMany


class Aws(CloudSettings):
    region: Annotated[str, Field(pattern=r"^[a-z]+(-[a-z]+)+-[0-9]+$")]
    subnet: Label
    """In the reservation's zone."""
    controller_subnet: Label | None = None
    """In the same VPC. Default: `subnet`."""
    security_groups: Annotated[tuple[Label, ...], OneOrMany] = ()
    """For every machine, beside the cluster's own."""
    controller_security_groups: Annotated[tuple[Label, ...], OneOrMany] = ()
    instance_profile: Label
    """The controllers' identity, by name or ARN."""
    controller_shape: Label = "m6i.2xlarge"
