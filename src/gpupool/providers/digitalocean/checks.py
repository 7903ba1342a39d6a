"""Whether what the settings name is there."""

from ipaddress import IPv4Network
from typing import Any

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.specs.clouds.digitalocean import DigitalOcean
from gpupool.providers.digitalocean.api import call, every


def check_settings(client: Any, settings: DigitalOcean) -> None:
    _check_vpc(client, settings)
    _check_sizes(client, settings)
    for key, name in (("image", settings.image), ("controller_image", settings.controller_image)):
        if name is not None and call(client.images.get, name) is None:
            raise _wrong(key, f"DigitalOcean has no image '{name}'. Give a public one's slug, or an id.")
    for name in settings.ssh_keys:
        if call(client.ssh_keys.get, name) is None:
            raise _wrong("ssh_keys", f"The team has no SSH key '{name}'. Give its id or fingerprint.")
    check_firewall(client, settings)


def check_firewall(client: Any, settings: DigitalOcean) -> None:
    firewalls = every(client.firewalls.list, "firewalls")
    if not any(settings.firewall_tag in (one.get("tags") or []) for one in firewalls):
        raise _wrong(
            "firewall_tag",
            f"No cloud firewall applies to the tag '{settings.firewall_tag}', so the machines would be open "
            "to the internet. Make one: see docs/clouds/digitalocean.md.",
        )


def _check_vpc(client: Any, settings: DigitalOcean) -> None:
    found = call(client.vpcs.get, settings.vpc)
    if found is None:
        raise _wrong("vpc", f"The team has no VPC '{settings.vpc}'. Give its id.")
    region, addresses = found["vpc"]["region"], IPv4Network(found["vpc"]["ip_range"])
    if region != settings.region:
        raise _wrong("vpc", f"VPC '{settings.vpc}' is in {region}. Name one in {settings.region}.")
    if addresses.overlaps(settings.fabric_network):
        raise _wrong(
            "fabric_network", f"{settings.fabric_network} overlaps the VPC's {addresses}. Take another."
        )


def _check_sizes(client: Any, settings: DigitalOcean) -> None:
    sizes = {one["slug"]: one for one in every(client.sizes.list, "sizes")}
    for key, slug in (("declared", settings.declared.shape), ("controller_shape", settings.controller_shape)):
        if slug not in sizes:
            advice = "Support must enable a contract's." if key == "declared" else "Name another."
            raise _wrong(key, f"The team has no size '{slug}'. {advice}{did_you_mean(slug, sizes)}")
        if sizes[slug]["disk"] < settings.disk_gb:
            raise _wrong(
                "disk_gb", f"{slug} comes with {sizes[slug]['disk']} GB. Ask for no more, or change it."
            )
    if settings.region not in sizes[settings.controller_shape]["regions"]:
        raise _wrong(
            "controller_shape", f"{settings.region} has no {settings.controller_shape}. Name another."
        )


def _wrong(key: str, message: str) -> InvalidInput:
    return InvalidInput(message, ("digitalocean", key))
