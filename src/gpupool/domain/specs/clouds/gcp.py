"""A cluster's `gcp` section."""

from ipaddress import IPv4Network
from typing import Annotated

from pydantic import AfterValidator, Field

from gpupool.domain.specs.clouds.common import CloudSettings
from gpupool.domain.specs.clouds.forms import written_like
from gpupool.domain.specs.fields import Label, OneOrMany

NAME = "[a-z][a-z0-9-]{0,62}"
_PROJECT = "[a-z0-9][a-z0-9.:-]*"
_IMAGE = f"projects/{_PROJECT}/global/images/(family/)?{NAME}"
_SUBNETWORK = f"(projects/{_PROJECT}/regions/{NAME}/subnetworks/)?{NAME}"


def _check_range(text: str) -> str:
    if IPv4Network(text).prefixlen > 16:
        raise ValueError("it is too small for the GPU networks. Give a /16, such as 192.168.0.0/16")
    return text


_Name = Annotated[Label, written_like(NAME, "lower-case letters, digits and '-'")]
_Project = Annotated[Label, written_like(_PROJECT, "a project's id, such as my-project")]
_Image = Annotated[Label, written_like(_IMAGE, "projects/PROJECT/global/images/[family/]NAME")]


class Gcp(CloudSettings):
    project: _Project
    zone: Annotated[Label, written_like("[a-z]+-[a-z0-9]+-[a-z0-9]+", "a zone, such as us-central1-a")]
    subnetwork: Annotated[
        Label, written_like(_SUBNETWORK, "NAME, or projects/PROJECT/regions/REGION/subnetworks/NAME")
    ]
    service_account: Annotated[Label, written_like(r"\S+@\S+", "the service account's email address")]
    """The controllers' identity."""
    image: _Image
    controller_image: _Image | None = None
    controller_shape: _Name = "n2-standard-8"
    controller_disk_type: _Name = "pd-balanced"
    reservation_project: _Project | None = None
    """The owner of a shared reservation. Default: `project`."""
    network_tags: Annotated[tuple[_Name, ...], OneOrMany] = Field((), max_length=64)
    fabric_range: Annotated[Label, AfterValidator(_check_range)] = "192.168.0.0/16"

    @property
    def region(self) -> str:
        return self.zone.rpartition("-")[0]
