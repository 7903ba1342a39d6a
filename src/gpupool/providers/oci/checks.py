"""Looks up what the settings name, before anything is made."""

from collections.abc import Callable
from typing import Any

from gpupool.domain.errors import InvalidInput
from gpupool.providers.oci.api import Api, ask, every, find


def check_settings(api: Api) -> None:
    settings, network = api.settings, api.clients.network
    ask(
        f"list instances in {settings.compartment}", api.compute.list_instances, settings.compartment, limit=1
    )
    subnet = _named(api, "subnet", network.get_subnet, settings.subnet)
    if settings.public_address and subnet.prohibit_public_ip_on_vnic:
        raise InvalidInput(
            f"subnet {subnet.display_name} is private. Name a public one, or leave out `public_address`",
            ("oci", "public_address"),
        )
    for group in settings.security_groups:
        _named(api, "security_groups", network.get_network_security_group, group)
    _named(api, "image", api.compute.get_image, settings.image)
    image = _named(
        api, "controller_image", api.compute.get_image, settings.controller_image or settings.image
    )
    fitting = every("list shapes", api.compute.list_shapes, settings.compartment, image_id=image.id)
    if settings.controller_shape not in {one.shape for one in fitting}:
        raise InvalidInput(
            f"image {image.display_name} cannot be launched on {settings.controller_shape} here. "
            "Choose another `controller_shape` or `controller_image`",
            ("oci", "controller_shape"),
        )


def _named(api: Api, key: str, method: Callable[..., Any], id: str) -> Any:
    if (found := find(f"show {id}", method, id)) is None:
        raise InvalidInput(
            f"{id} cannot be seen in {api.settings.region}. Check `{key}`, and your policy",
            ("oci", key),
        )
    return found
