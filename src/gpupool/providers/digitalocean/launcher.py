"""Makes a Droplet once and within the contract. DigitalOcean sees to neither."""

import threading
from dataclasses import replace
from typing import Any

from gpupool.domain.errors import PoolError, Unavailable
from gpupool.domain.specs.clouds.digitalocean import CONTRACT_SIZE, DigitalOcean
from gpupool.providers.cloud import Launch, NoCapacity
from gpupool.providers.digitalocean.api import NotNow, Record, call, every
from gpupool.providers.digitalocean.droplets import Droplets, address
from gpupool.providers.patience import Patience

_LISTED_WITHIN_S = 120.0
_COUNTING = threading.Lock()
"""Held from the count until the new Droplet is listed, where the next count of any driver finds it."""


def is_in_contract(settings: DigitalOcean, droplet: Record) -> bool:
    """Also while it is off, as it is billed then too."""
    return (droplet["size_slug"], droplet["region"]["slug"]) == (settings.declared.shape, settings.region)


class Launcher:
    def __init__(self, client: Any, settings: DigitalOcean, droplets: Droplets, patience: Patience) -> None:
        self._client, self._settings, self._droplets, self._patience = client, settings, droplets, patience

    def launch(self, launch: Launch) -> Record:
        with _COUNTING:
            listed = self._droplets.with_gpus_or_own()
            if not self._made_for(launch, listed):
                self._require_room(launch, listed)
                listed = self._create(launch)
            made, *twins = self._made_for(launch, listed)
            for twin in twins:
                self._droplets.destroy(str(twin["id"]))
            try:
                # Another process may have counted at the same time. The older Droplet stays.
                self._require_room(launch, [one for one in listed if one["id"] < made["id"]])
            except NoCapacity:
                self._droplets.destroy(str(made["id"]))
                raise
        return self._when_built(str(made["id"]), launch.node)

    def _made_for(self, launch: Launch, listed: list[Record]) -> list[Record]:
        return [one for one in listed if self._droplets.owner(one)[1] == launch.key]

    def _require_room(self, launch: Launch, listed: list[Record]) -> None:
        declared = self._settings.declared
        taken = sum(is_in_contract(self._settings, one) for one in listed)
        if launch.kind == "reserved" and taken >= declared.nodes:
            raise NoCapacity(f"The team has {taken} of {declared.shape}, and {declared.nodes} are declared")

    def _create(self, launch: Launch) -> list[Record]:
        """The list, once the Droplet is in it. After an unknown outcome it may well come."""
        what, id = f"The launch of {launch.node}", None
        try:
            answer = call(self._client.droplets.create, self._request(launch))
            id = answer and str(answer["droplet"]["id"])
        except NotNow:
            raise
        except Unavailable as error:
            what += f" ({error.message})"

        def listed() -> list[Record] | None:
            found = self._droplets.with_gpus_or_own()
            if self._made_for(launch, found):
                return found
            if id and self._droplets.get(id) is None:
                raise _failure(launch.node)
            return None

        timeout_s = min(self._patience.timeout_s, _LISTED_WITHIN_S)
        return replace(self._patience, timeout_s=timeout_s).until(what, listed)

    def _request(self, launch: Launch) -> Record:
        settings = self._settings
        size, image = settings.declared.shape, settings.image
        if launch.kind == "controller":
            size, image = settings.controller_shape, settings.controller_image or image
        elif launch.kind == "on-demand":
            size = CONTRACT_SIZE.sub(r"\g<on_demand>", size)
        return {
            "name": launch.node,
            "region": settings.region,
            "size": size,
            "image": _number_or_name(image),
            "vpc_uuid": settings.vpc,
            "ssh_keys": [_number_or_name(key) for key in settings.ssh_keys],
            "user_data": launch.user_data,
            "tags": [*self._droplets.tags_for(launch), settings.firewall_tag],
        }

    def _when_built(self, id: str, node: str) -> Record:
        def built() -> Record | None:
            droplet = self._droplets.get(id)
            if droplet is None:
                raise _failure(node)
            if droplet["status"] != "new":
                return droplet if address(droplet, "private") else None
            # One that has failed can stay `new`.
            actions = every(self._client.droplet_actions.list, "actions", int(id))
            if any((one["type"], one["status"]) == ("create", "errored") for one in actions):
                self._droplets.destroy(id)
                raise _failure(node)
            return None

        return self._patience.until(f"The launch of {node}", built)


def _number_or_name(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _failure(node: str) -> PoolError:
    return PoolError(f"DigitalOcean accepted {node}, and then failed to build it. Its support can tell why.")
