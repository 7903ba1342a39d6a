"""A cluster's machines in one zone of Google Cloud."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import google.auth
from google.cloud import compute_v1 as compute

from gpupool.domain.errors import Conflict, Forbidden, NotFound, PoolError
from gpupool.domain.specs.clouds.gcp import Gcp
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
from gpupool.providers.gcp import instances, repair, request
from gpupool.providers.gcp.api import Api, Clients
from gpupool.providers.gcp.checks import check_settings
from gpupool.providers.gcp.errors import TurnedAway, Vanished, translated
from gpupool.providers.gcp.fabric import Fabric
from gpupool.providers.gcp.reservations import booking, bookings
from gpupool.providers.machine_names import machine_name
from gpupool.providers.patience import Patience


def connect(settings: Gcp, cluster: str) -> Cloud:
    with translated("find credentials"):
        credentials, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
        return GcpCloud(settings, cluster, Clients(credentials=credentials), Patience())


class GcpCloud:
    def __init__(self, settings: Gcp, cluster: str, clients: Clients, patience: Patience) -> None:
        self._api, self._cluster = Api(clients, settings, patience), cluster
        self._instances = clients.instances
        self._fabric = Fabric(self._api, cluster)

    def check(self) -> None:
        check_settings(self._api)
        self.machines()

    def reservations(self) -> list[Reservation]:
        return [one.summary for one in bookings(self._api) if one.details.status != "DELETING"]

    def reservation(self, id: str) -> Reservation:
        return booking(self._api, id).summary

    def prepare(self, reservation: Reservation) -> None:
        self._fabric.prepare(reservation.shape)

    def shared_parts(self, reservation: Reservation) -> list[str]:
        return self._fabric.parts(reservation.shape)

    def fabric_commands(self, reservation: Reservation, ordinal: int) -> list[str]:
        return []  # Every interface gets its address by DHCP.

    def launch(self, launch: Launch) -> Machine:
        name = machine_name(launch)
        made = self.machine(name)
        if made is None or made.state == "starting":
            self._insert(launch, name, is_begun=made is not None)
            made = self.machine(name)
        if made is None:
            raise PoolError(f"{name} was launched, and is gone again. See `gcloud compute operations list`")
        if made.launch_key != launch.key:
            raise PoolError(f"an instance named {name} exists, and is not this launch's. Try again")
        if launch.kind == "reserved" and made.reservation != launch.reservation.id:
            self.delete(name)
            raise PoolError(f"{name} came up outside reservation {launch.reservation.id}, and was deleted")
        return made

    def _insert(self, launch: Launch, name: str, is_begun: bool) -> None:
        """The free count is left to Google, since an earlier try of this launch may hold the last slot."""
        wanted, method = self._wanted(launch, is_begun), self._instances.insert_unary
        try:
            self._api.change(
                f"launch {name}", method, instance_resource=wanted, request_id=launch.key, **self._api.here
            )
        except NoCapacity:
            raise
        except Conflict:
            pass  # It is there, and Google has forgotten the request id.
        except TurnedAway as error:  # Only a new key can succeed.
            raise NoCapacity(error.message) from error
        except Vanished as error:
            raise PoolError(f"{error.message}. Check the `gcp` settings") from error

    def _wanted(self, launch: Launch, is_begun: bool) -> compute.Instance:
        settings = self._api.settings
        if launch.kind == "controller":
            return request.controller(settings, self._cluster, launch)
        booked = booking(self._api, launch.reservation.id)
        if launch.kind == "reserved" and booked.summary.hindrance and not is_begun:
            raise NoCapacity(f"reservation {booked.summary.id} is not ready: {booked.summary.hindrance}")
        fabric = self._fabric.interfaces(launch.reservation.shape)
        return request.gpu_node(settings, self._cluster, launch, booked.details, fabric)

    def machines(self) -> list[Machine]:
        ours = instances.list_instances(self._api, filter=f'labels.{CLUSTER_TAG} = "{self._cluster}"')
        return [instances.as_machine(self._cluster, one) for one in ours]

    def machine(self, id: str) -> Machine | None:
        found = instances.find_instance(self._api, id)
        return None if found is None else instances.as_machine(self._cluster, found)

    def reboot(self, id: str) -> None:
        state = instances.state_of(instances.get_instance(self._api, id))
        if state == "stopped":
            with suppress(NoCapacity):
                self.start(id)
        elif state != "repairing":  # A repair ends in a boot.
            self._api.change(f"reset {id}", self._instances.reset_unary, instance=id, **self._api.here)

    def withdraw(self, id: str, complaint: Complaint) -> str:
        return repair.withdraw(self._api, id, complaint)

    def start(self, id: str) -> None:
        if instances.state_of(instances.get_instance(self._api, id)) in ("stopping", "stopped"):
            self._api.change(f"start {id}", self._instances.start_unary, instance=id, **self._api.here)

    def maintenance(self, ids: Sequence[str]) -> list[Maintenance]:
        # The whole zone, since an adopted machine has no label.
        asked = set(ids)
        planned = map(instances.planned_maintenance, instances.list_instances(self._api))
        return [one for one in planned if one and one.machine in asked]

    def maintain(self, id: str) -> str:
        return repair.maintain(self._api, id)

    def delete(self, id: str) -> None:
        if (found := instances.find_instance(self._api, id)) is None:
            return
        if found.labels.get(CLUSTER_TAG) != self._cluster:
            raise Forbidden(f"gpupool did not make {id} for cluster {self._cluster}. Delete it yourself")
        repair.await_reports(self._api, found)
        with suppress(NotFound):
            self._api.change(f"delete {id}", self._instances.delete_unary, instance=id, **self._api.here)

    def clean_up(self) -> list[str]:
        return self._fabric.remove()

    def head_environment(self) -> Mapping[str, str]:
        return {}
