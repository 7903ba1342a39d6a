"""Looks up what the settings name, before anything is made."""

from ipaddress import IPv4Network

from gpupool.domain.errors import InvalidInput
from gpupool.providers.gcp.api import Api, find
from gpupool.providers.gcp.request import subnetwork_link


def check_settings(api: Api) -> None:
    settings, method = api.settings, api.clients.machine_types.get
    if find("show a machine type", method, machine_type=settings.controller_shape, **api.here) is None:
        raise InvalidInput(
            f"project {settings.project} has no machine type {settings.controller_shape} in {settings.zone}. "
            "Check `project`, `zone` and `controller_shape`",
            ("gcp", "controller_shape"),
        )
    _check_subnetwork(api)
    _check_image(api, "image", settings.image)
    if settings.controller_image:
        _check_image(api, "controller_image", settings.controller_image)


def _check_subnetwork(api: Api) -> None:
    settings, link = api.settings, subnetwork_link(api.settings)
    _, project, _, region, _, name = link.split("/")
    found = find(f"show {link}", api.clients.subnetworks.get, project=project, region=region, subnetwork=name)
    if found is None or region != settings.region:
        raise InvalidInput(
            f"{link} is no subnet in {settings.region}. See `gcloud compute networks subnets list`",
            ("gcp", "subnetwork"),
        )
    if found.ip_cidr_range and IPv4Network(found.ip_cidr_range).overlaps(IPv4Network(settings.fabric_range)):
        raise InvalidInput(
            f"{settings.fabric_range} overlaps {found.ip_cidr_range} of subnet {name}. "
            "Give the GPU networks another /16 as `fabric_range`",
            ("gcp", "fabric_range"),
        )


def _check_image(api: Api, key: str, link: str) -> None:
    _, project, _, _, *family, name = link.split("/")
    if family:
        found = find(f"show {link}", api.clients.images.get_from_family, project=project, family=name)
    else:
        found = find(f"show {link}", api.clients.images.get, project=project, image=name)
    if found is None:
        raise InvalidInput(f"there is no {link}. See `gcloud compute images list`", ("gcp", key))
    if found.disk_size_gb > api.settings.disk_gb:
        raise InvalidInput(f"{link} needs a `disk_gb` of {found.disk_size_gb} or more", ("gcp", "disk_gb"))
