"""Nebius. A machine leaves its host by a stop and a start, and keeps its disk."""

import contextlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from nebius.api.nebius.compute import v1 as compute
from nebius.sdk import SDK

from gpupool.domain.errors import Conflict, Forbidden, InvalidInput, NotFound, PoolError, Unavailable
from gpupool.domain.specs.clouds.nebius import Nebius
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
from gpupool.providers.machine_names import machine_name
from gpupool.providers.nebius.api import Api
from gpupool.providers.nebius.checks import check_settings
from gpupool.providers.nebius.credentials import MACHINE_TOKEN_URL, TOKEN_URL_VARIABLE, signed_in
from gpupool.providers.nebius.fabric import GpuClusters
from gpupool.providers.nebius.instances import Instances, as_machine, state_of
from gpupool.providers.nebius.launch_request import launch_request
from gpupool.providers.nebius.reservations import Reservations, instant_ms
from gpupool.providers.patience import Patience

_GONE = "the machine is gone"


def connect(settings: Nebius, cluster: str) -> Cloud:
    return NebiusCloud(settings, cluster, signed_in(), Patience())


class NebiusCloud:
    def __init__(self, settings: Nebius, cluster: str, sdk: SDK, patience: Patience) -> None:
        self._settings, self._cluster = settings, cluster
        self._api = Api(sdk, patience)
        self._reservations = Reservations(self._api, settings.project)
        self._gpu_clusters = GpuClusters(self._api, settings, cluster)
        self._instances = Instances(self._api, settings.project)

    def check(self) -> None:
        check_settings(self._api, self._settings, self._reservations)

    def reservations(self) -> list[Reservation]:
        return self._reservations.all()

    def reservation(self, id: str) -> Reservation:
        return self._reservations.one(id)

    def prepare(self, reservation: Reservation) -> None:
        self._gpu_clusters.make(self._reservations.fabric(reservation.id))

    def shared_parts(self, reservation: Reservation) -> list[str]:
        return self._gpu_clusters.planned(self._reservations.fabric(reservation.id))

    def fabric_commands(self, reservation: Reservation, ordinal: int) -> list[str]:
        return []

    def launch(self, launch: Launch) -> Machine:
        name = machine_name(launch)
        if launch.kind == "reserved" and self._instances.named(name) is None:
            now = self.reservation(launch.reservation.id)
            if now.hindrance or now.free_nodes == 0:
                raise NoCapacity(f"Nothing can be launched into {now.id}: {now.hindrance or 'it is full'}")
        fabric = "" if launch.kind == "controller" else self._reservations.fabric(launch.reservation.id)
        request = launch_request(self._settings, self._cluster, launch, self._gpu_clusters.id_on(fabric))
        try:
            return self._create(launch, request)
        except PoolError as error:
            # A machine that could not start stays, and its disk bills.
            if type(error) in (PoolError, NoCapacity) and (left := self._instances.named(name)):
                self.delete(left.metadata.id)
            raise

    def _made(self, launch: Launch, request: compute.CreateInstanceRequest) -> str:
        what = f"launch {request.metadata.name}"
        try:
            operation = self._api.ask(what, self._api.instances.create, request, launch.key)
        except NotFound as error:
            raise InvalidInput(f"{error.message} in the `nebius` section") from error
        except NoCapacity:
            raise
        except Conflict:
            # Nebius has forgotten the key of an earlier try.
            if (earlier := self._instances.named(request.metadata.name)) is None:
                raise
            return earlier.metadata.id
        try:
            return self._api.finish(what, operation)
        except (Unavailable, NoCapacity):
            raise
        except PoolError as error:  # Whatever the cause, this key would only replay the failure.
            raise PoolError(error.message) from error

    def _create(self, launch: Launch, request: compute.CreateInstanceRequest) -> Machine:
        name, id = request.metadata.name, self._made(launch, request)
        machine = as_machine(self._cluster, self._instances.settled(id, "starting"))
        if machine.state != "running":
            raise PoolError(f"Nebius made {name}, but it did not start")
        if launch.kind == "reserved" and machine.reservation != launch.reservation.id:
            raise PoolError(f"Nebius put {name} outside {launch.reservation.id}, so it is deleted again")
        return machine

    def machines(self) -> list[Machine]:
        return [as_machine(self._cluster, one) for one in self._instances.all() if self._is_ours(one)]

    def machine(self, id: str) -> Machine | None:
        found = self._instances.find(id)
        return None if found is None else as_machine(self._cluster, found)

    def reboot(self, id: str) -> None:
        self._instances.stop(id)
        with contextlib.suppress(NoCapacity):
            self._instances.start(id)

    def withdraw(self, id: str, complaint: Complaint) -> str:
        if (found := self._instances.find(id)) is None:
            return _GONE
        is_off = state_of(found) in ("stopping", "stopped")
        said = "the machine was already off its host" if is_off else self._report(id, complaint)
        self._instances.stop(id)
        return f"{said}; it is stopped, to be started again"

    def _report(self, id: str, complaint: Complaint) -> str:
        finding = compute.NodeSetUnhealthyRequest.HealthCheckInfo(
            observed_at=datetime.now(UTC),
            check_id=complaint.rule or "asked-by-admin",
            description=" ".join([complaint.why, *complaint.gpu_uuids]),
        )
        request = compute.NodeSetUnhealthyRequest(instance_id=id, health_check_info=finding)
        try:
            self._api.ask(f"mark the host of {id}", self._api.hosts.set_unhealthy, request, complaint.key)
        except Unavailable:
            raise
        except PoolError as error:
            return f"the host was not reported, so the machine may return to it ({error.message})"
        return "the machine's host is marked as unhealthy"

    def start(self, id: str) -> None:
        self._instances.start(id)

    def maintenance(self, ids: Sequence[str]) -> list[Maintenance]:
        api, request = self._api, compute.ListMaintenanceEventsRequest
        active = api.every("maintenance", api.maintenance.list_active, request, self._settings.project)
        if not active:
            return []
        # An event does not name its machine.
        events, wanted = {one.id: one.status for one in active}, set(ids)
        return [
            Maintenance(
                one.metadata.id,
                event.maintenance_reason or "maintenance",
                instant_ms(event.sla_deadline_ts or event.created_at) or 0,
            )
            for one in self._instances.all()
            if one.metadata.id in wanted and (event := events.get(one.status.maintenance_event_id))
        ]

    def maintain(self, id: str) -> str:
        if self._instances.find(id) is None:
            return _GONE
        self._instances.stop(id)
        return "the machine is stopped, to be started on another host"

    def delete(self, id: str) -> None:
        if (found := self._instances.find(id)) is None:
            return
        if not self._is_ours(found):
            raise Forbidden(f"{id} was not made for the cluster {self._cluster}. Delete it in Nebius itself")
        self._instances.delete(found)

    def clean_up(self) -> list[str]:
        return self._gpu_clusters.remove()

    def head_environment(self) -> Mapping[str, str]:
        return {TOKEN_URL_VARIABLE: MACHINE_TOKEN_URL}

    def _is_ours(self, instance: compute.Instance) -> bool:
        return instance.metadata.labels.get(CLUSTER_TAG) == self._cluster
