"""A cluster's machines in one compartment of OCI."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from gpupool.domain.errors import Forbidden
from gpupool.domain.specs.clouds.oci import Oci
from gpupool.providers.cloud import (
    CLUSTER_TAG,
    Cloud,
    Complaint,
    Launch,
    Machine,
    Maintenance,
    NoCapacity,
    Reservation,
)
from gpupool.providers.oci.api import Api, Clients, ask
from gpupool.providers.oci.checks import check_settings
from gpupool.providers.oci.credentials import ON_A_MACHINE, default_clients
from gpupool.providers.oci.fabric import Fabric
from gpupool.providers.oci.instances import find_instance, get_instance, live_instances, terminate
from gpupool.providers.oci.launcher import Launcher
from gpupool.providers.oci.machines import Describer
from gpupool.providers.oci.repair import planned_maintenance, report_host
from gpupool.providers.oci.reservations import all_reservations, booking
from gpupool.providers.patience import Patience


def connect(settings: Oci, cluster: str) -> Cloud:
    return OciCloud(settings, cluster, default_clients(settings.region), Patience(poll_s=10))


class OciCloud:
    def __init__(self, settings: Oci, cluster: str, clients: Clients, patience: Patience) -> None:
        self._api, self._cluster = Api(clients, settings, patience), cluster
        self._fabric, self._describer = Fabric(self._api, cluster), Describer(self._api, cluster)
        self._launcher = Launcher(self._api, cluster, self._fabric)

    def check(self) -> None:
        check_settings(self._api)

    def reservations(self) -> list[Reservation]:
        return all_reservations(self._api)

    def reservation(self, id: str) -> Reservation:
        return booking(self._api, id).summary

    def prepare(self, reservation: Reservation) -> None:
        self._fabric.prepare(reservation)

    def shared_parts(self, reservation: Reservation) -> list[str]:
        return self._fabric.parts(reservation)

    def fabric_commands(self, reservation: Reservation, ordinal: int) -> list[str]:
        return []  # Oracle's plugins authenticate and address the RDMA cards.

    def launch(self, launch: Launch) -> Machine:
        return self._describer.machines([self._launcher.launch(launch)])[0]

    def machines(self) -> list[Machine]:
        return self._describer.machines([one for one in live_instances(self._api) if self._is_ours(one)])

    def machine(self, id: str) -> Machine | None:
        found = find_instance(self._api, id)
        return None if found is None else self._describer.machines([found])[0]

    def reboot(self, id: str) -> None:
        if get_instance(self._api, id).lifecycle_state == "STOPPED":
            with suppress(NoCapacity):
                self.start(id)
        else:  # A soft reset would wait a quarter of an hour for one that hangs.
            ask(f"reset {id}", self._api.compute.instance_action, id, "RESET")

    def withdraw(self, id: str, complaint: Complaint) -> str:
        if (found := self._own(id)) is None:
            return "the machine is gone"
        is_ending = found.lifecycle_state == "TERMINATING"
        said = "" if is_ending else f"{report_host(self._api, id)}; "
        terminate(self._api, found)
        return f"{said}terminated the machine"

    def start(self, id: str) -> None:
        if get_instance(self._api, id).lifecycle_state in ("STOPPING", "STOPPED"):
            ask(f"start {id}", self._api.compute.instance_action, id, "START")

    def maintenance(self, ids: Sequence[str]) -> list[Maintenance]:
        return planned_maintenance(self._api, ids)

    def maintain(self, id: str) -> str:
        self.delete(id)  # A bare-metal GPU machine cannot be migrated.
        return "terminated the machine, to leave its host"

    def delete(self, id: str) -> None:
        if (found := self._own(id)) is not None:
            terminate(self._api, found)

    def clean_up(self) -> list[str]:
        return self._fabric.remove()

    def head_environment(self) -> Mapping[str, str]:
        return ON_A_MACHINE

    def _is_ours(self, instance: Any) -> bool:
        return bool((instance.freeform_tags or {}).get(CLUSTER_TAG) == self._cluster)

    def _own(self, id: str) -> Any:
        found = find_instance(self._api, id)
        if found is not None and not self._is_ours(found):
            raise Forbidden(f"gpupool did not make {id} for cluster {self._cluster}. Terminate it yourself")
        return found
