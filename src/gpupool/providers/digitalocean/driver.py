"""A cluster's machines on DigitalOcean."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pydo

from gpupool.domain.errors import Conflict, Forbidden, NotFound, Unauthenticated
from gpupool.domain.specs.clouds.common import DECLARED
from gpupool.domain.specs.clouds.digitalocean import CONTRACT_SIZE, DigitalOcean
from gpupool.providers.cloud import Cloud, Complaint, Launch, Machine, MachineState, Maintenance, Reservation
from gpupool.providers.digitalocean.api import CLIENT_OPTIONS, SET_TOKEN, Record
from gpupool.providers.digitalocean.checks import check_firewall, check_settings
from gpupool.providers.digitalocean.droplets import Droplets, address
from gpupool.providers.digitalocean.fabric import fabric_commands
from gpupool.providers.digitalocean.launcher import Launcher, is_in_contract
from gpupool.providers.patience import Patience

_STATES: dict[str, MachineState] = {"new": "starting", "active": "running", "off": "stopped"}
_POLL_S = 20.0
"""A token has 250 requests a minute, for all launches together."""


def connect(settings: DigitalOcean, cluster: str) -> Cloud:
    token = _token("DIGITALOCEAN_TOKEN") or _token("DIGITALOCEAN_ACCESS_TOKEN")
    if not token:
        raise Unauthenticated(f"There are no DigitalOcean credentials. {SET_TOKEN}")
    client, head_token = pydo.Client(token, **CLIENT_OPTIONS), _token("DIGITALOCEAN_HEAD_TOKEN") or token
    return DigitalOceanCloud(client, settings, cluster, Patience(_POLL_S), head_token)


def _token(variable: str) -> str:
    token = os.environ.get(variable, "").strip()
    # The HTTP library would quote a malformed one in its error.
    if not re.fullmatch(r"[\w.-]*", token, re.ASCII):
        raise Unauthenticated(f"{variable} holds characters that no token has. Set it to the token alone.")
    return token


class DigitalOceanCloud:
    def __init__(
        self, client: Any, settings: DigitalOcean, cluster: str, patience: Patience, head_token: str
    ) -> None:
        self._client, self._settings, self._cluster, self._head_token = client, settings, cluster, head_token
        self._droplets = Droplets(client, cluster, patience)
        self._launcher = Launcher(client, settings, self._droplets, patience)

    def check(self) -> None:
        check_settings(self._client, self._settings)

    def reservations(self) -> list[Reservation]:
        return [self.reservation(DECLARED)]

    def reservation(self, id: str) -> Reservation:
        declared = self._settings.declared
        if id != DECLARED or not (size := CONTRACT_SIZE.fullmatch(declared.shape)):
            raise NotFound(
                f"DigitalOcean has no reservations, such as '{id}'. Write `reservation: {DECLARED}`."
            )
        taken = sum(is_in_contract(self._settings, one) for one in self._droplets.with_gpus())
        return Reservation(
            id=id,
            region=self._settings.region,
            shape=declared.shape,
            gpu_type=size["type"],
            node_gpus=int(size["gpus"]),
            nodes=declared.nodes,
            free_nodes=max(declared.nodes - taken, 0),
            is_declared=True,
        )

    def prepare(self, reservation: Reservation) -> None:
        check_firewall(self._client, self._settings)

    def shared_parts(self, reservation: Reservation) -> list[str]:
        return []

    def fabric_commands(self, reservation: Reservation, ordinal: int) -> list[str]:
        return fabric_commands(self._settings.fabric_network, ordinal)

    def launch(self, launch: Launch) -> Machine:
        return self._as_machine(self._launcher.launch(launch))

    def machines(self) -> list[Machine]:
        return [
            self._as_machine(one) for one in self._droplets.with_gpus_or_own() if self._droplets.is_own(one)
        ]

    def machine(self, id: str) -> Machine | None:
        found = self._droplets.get(id)
        return self._as_machine(found) if found else None

    def reboot(self, id: str) -> None:
        self._droplets.act(id, "power_on" if self._is_off(id) else "power_cycle")

    def withdraw(self, id: str, complaint: Complaint) -> str:
        self.delete(id)
        return (
            f"Droplet {id} is destroyed. To have its host looked at, give that id to DigitalOcean's support"
        )

    def start(self, id: str) -> None:
        if self._is_off(id):
            self._droplets.act(id, "power_on")

    def maintenance(self, ids: Sequence[str]) -> list[Maintenance]:
        """DigitalOcean has no API for it."""
        return []

    def maintain(self, id: str) -> str:
        self.delete(id)
        return f"Droplet {id} is destroyed"

    def delete(self, id: str) -> None:
        if (found := self._droplets.get(id)) is None:
            return
        if not self._droplets.is_own(found):
            raise Forbidden(f"gpupool did not make Droplet {id} for '{self._cluster}'. Destroy it yourself.")
        self._droplets.destroy(id)

    def clean_up(self) -> list[str]:
        if left := self.machines():
            raise Conflict(f"The cluster still has machines, such as {left[0].id}. Delete them first.")
        return [f"tag {name}" for name in self._droplets.remove_tags()]

    def head_environment(self) -> Mapping[str, str]:
        return {"DIGITALOCEAN_TOKEN": self._head_token}

    def _is_off(self, id: str) -> bool:
        if (found := self._droplets.get(id)) is None:
            raise NotFound(f"Droplet {id} is gone")
        return bool(found["status"] == "off")

    def _as_machine(self, droplet: Record) -> Machine:
        return Machine(
            str(droplet["id"]),
            _STATES.get(droplet["status"], "starting"),
            *self._droplets.owner(droplet),
            address=address(droplet, "private"),
            # Each has one, but it is the way in only if the settings say so.
            public_address=address(droplet, "public") if self._settings.public_address else "",
            reservation=DECLARED if is_in_contract(self._settings, droplet) else None,
        )
