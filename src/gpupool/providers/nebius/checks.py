"""Looks up what the settings name."""

from nebius.api.nebius.compute import v1 as compute
from nebius.api.nebius.vpc.v1 import GetSubnetRequest

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.specs.clouds.nebius import Nebius
from gpupool.providers.nebius.api import Api
from gpupool.providers.nebius.launch_request import IMAGE_ID_PREFIX
from gpupool.providers.nebius.reservations import Reservations


def check_settings(api: Api, settings: Nebius, reservations: Reservations) -> None:
    region = reservations.project.spec.region
    api.setting("subnet", settings.subnet, api.subnets.get, GetSubnetRequest(id=settings.subnet))
    shapes = [f"{name}/{one.name}" for name, presets in reservations.presets.items() for one in presets]
    if (shape := settings.controller_shape) not in shapes:
        raise InvalidInput(
            f"The project has no shape '{shape}' in {region}.{did_you_mean(shape, shapes)}",
            ("nebius", "controller_shape"),
        )
    for key, image in (("image", settings.image), ("controller_image", settings.controller_image)):
        if image and (least_gb := _least_disk_gb(api, key, image)) > settings.disk_gb:
            raise InvalidInput(
                f"The image {image} needs `nebius.disk_gb` of {least_gb} or more", ("nebius", "disk_gb")
            )


def _least_disk_gb(api: Api, key: str, image: str) -> int:
    if image.startswith(IMAGE_ID_PREFIX):
        found = api.setting(key, image, api.images.get, compute.GetImageRequest(id=image))
    else:
        latest = compute.GetImageLatestByFamilyRequest(image_family=image)
        found = api.setting(key, image, api.images.get_latest_by_family, latest)
    return -(-found.status.min_disk_size_bytes // 2**30)
