"""The subscription as the settings describe it: region, shapes, and what must exist."""

import ipaddress
import re
from functools import cached_property
from typing import Any

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.specs.clouds.azure import Azure
from gpupool.providers.azure.api import Api, answer_to

_INFINIBAND_ADDRESSES = ipaddress.ip_network("172.16.0.0/16")
_NETWORK_API, _COMPUTE_API, _GALLERY_API = "2024-05-01", "2024-07-01", "2024-03-03"


def gpu_type(shape: str) -> str:
    named = re.search(r"_((?:GB|[ABHT])\d+)_", shape, re.IGNORECASE)
    return (named[1] if named else shape.replace("_", "-")).lower()


class Place:
    def __init__(self, api: Api, settings: Azure) -> None:
        self._api, self._settings = api, settings
        self._gpus: dict[str, dict[str, int]] = {}

    @cached_property
    def _network(self) -> Any:
        return self._api.setting("subnet", self._settings.subnet.rsplit("/", 2)[0], _NETWORK_API)

    @property
    def region(self) -> str:
        return str(self._network["location"]).lower()

    def gpus(self, shape: str, region: str) -> int | None:
        """None for a shape that is not offered there."""
        return self._shapes(region).get(shape.lower())

    def require_shape(self, shape: str, *key: str) -> int:
        if (gpus := self.gpus(shape, self.region)) is None:
            hint = did_you_mean(shape, self._shapes(self.region))
            raise InvalidInput(f"Azure offers no size '{shape}' in {self.region}.{hint}", ("azure", *key))
        return gpus

    def _shapes(self, region: str) -> dict[str, int]:
        def read() -> dict[str, int]:
            return {
                str(sku.name).lower(): sum(
                    int(c.value or 0) for c in sku.capabilities or () if c.name == "GPUs"
                )
                for sku in self._api.compute.resource_skus.list(filter=f"location eq '{region}'")
                if sku.resource_type == "virtualMachines"
            }

        if region not in self._gpus:
            self._gpus[region] = answer_to(f"list the sizes in {region}", read)
        return self._gpus[region]

    def identity_client_id(self) -> str:
        return str(
            self._api.setting("identity", self._settings.identity, "2023-01-31")["properties"]["clientId"]
        )

    def fabric_set(self, id: str) -> Any:
        return self._api.setting("fabric_set", id, _COMPUTE_API)

    def check(self) -> None:
        api, settings = self._api, self._settings
        group = f"/subscriptions/{settings.subscription}/resourceGroups/{settings.resource_group}"
        api.setting("resource_group", group, "2021-04-01")
        self._check_network()
        self.identity_client_id()
        self.require_shape(settings.controller_shape, "controller_shape")
        for key, image in (("image", settings.image), ("controller_image", settings.controller_image)):
            if image:
                self._check_image(key, image)

    def _check_network(self) -> None:
        api, settings = self._api, self._settings
        subnet = api.setting("subnet", settings.subnet, _NETWORK_API)["properties"]
        for prefix in self._network["properties"].get("addressSpace", {}).get("addressPrefixes", []):
            if ipaddress.ip_network(prefix, strict=False).overlaps(_INFINIBAND_ADDRESSES):
                raise InvalidInput(
                    f"The virtual network has {prefix}, and InfiniBand needs {_INFINIBAND_ADDRESSES} for "
                    "itself. Use a subnet of another network",
                    ("azure", "subnet"),
                )
        if settings.security_group:
            api.setting("security_group", settings.security_group, _NETWORK_API)
        elif settings.public_address and not subnet.get("networkSecurityGroup"):
            raise InvalidInput(
                "A public address takes no traffic without a security group, and the subnet has none. "
                "Name one that lets your SSH in as `azure.security_group`",
                ("azure", "security_group"),
            )

    def _check_image(self, key: str, image: str) -> None:
        if image.startswith("/"):
            self._api.setting(key, image, _GALLERY_API if "/galleries/" in image.lower() else _COMPUTE_API)
            return
        publisher, offer, sku, version = image.split(":")
        images = self._api.compute.virtual_machine_images
        region = self.region
        found = self._api.find(image, lambda: images.list(region, publisher, offer, sku))
        if not found or version not in ("latest", *(one.name for one in found)):
            raise InvalidInput(
                f"Azure has no image {image} in {region}. Correct `azure.{key}`", ("azure", key)
            )
