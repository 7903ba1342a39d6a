"""Launches an instance without trusting OCI to refuse one that does not fit."""

import threading
from typing import Any

from gpupool.domain.errors import Forbidden, InvalidInput, PoolError, Unavailable
from gpupool.providers.cloud import Launch, NoCapacity, owner_of
from gpupool.providers.oci import request
from gpupool.providers.oci.api import Api, ask, every, find
from gpupool.providers.oci.errors import Throttled, is_shortage
from gpupool.providers.oci.fabric import Fabric
from gpupool.providers.oci.instances import all_instances, terminate
from gpupool.providers.oci.reservations import booking, declared_instances, reservation_of

_COUNTING = threading.Lock()
"""For the whole process, since a new driver takes over while the last one's launches are out."""


class Launcher:
    def __init__(self, api: Api, cluster: str, fabric: Fabric) -> None:
        self._api, self._cluster, self._fabric = api, cluster, fabric
        self._unanswered: dict[str, Any] = {}
        """Requests by key. One may hold the last slot before its instance is listed."""

    def launch(self, launch: Launch) -> Any:
        id = self._earlier_try(launch) or self._send(launch)
        self._unanswered.pop(launch.key, None)
        made = self._api.patience.until(f"the launch of {launch.node}", lambda: self._settled(id))
        if made.lifecycle_state == "TERMINATED":
            cause = self._cause_of_end(id)
            kind = NoCapacity if is_shortage(cause) else PoolError
            raise kind(f"OCI ended the launch of {launch.node}: {cause}")
        if launch.kind == "reserved" and (error := self._trespass(made, launch)):
            terminate(self._api, made)
            raise error
        return made

    def _earlier_try(self, launch: Launch) -> str | None:
        """A retry token lasts only a day."""
        for one in all_instances(self._api, display_name=launch.node):
            if owner_of(self._cluster, one.freeform_tags or {})[1] == launch.key:
                return str(one.id)
        return None

    def _send(self, launch: Launch) -> str:
        with _COUNTING:
            wanted = self._unanswered.get(launch.key) or self._wanted(launch)
            method = self._api.compute.launch_instance
            try:
                return str(ask(f"launch {launch.node}", method, wanted, opc_retry_token=launch.key).data.id)
            except Unavailable as error:
                if not isinstance(error, Throttled):
                    self._unanswered[launch.key] = wanted
                raise

    def _wanted(self, launch: Launch) -> Any:
        settings = self._api.settings
        if launch.kind == "controller":
            return request.controller(settings, self._cluster, launch)
        if launch.kind == "on-demand" and launch.reservation.is_declared:
            raise InvalidInput("OCI cannot tell on-demand nodes from those of a pool of hosts. Allow none")
        wanted = request.gpu_node(settings, self._cluster, launch, self._fabric.id_for(launch.reservation))
        if launch.kind == "reserved":
            booked = booking(self._api, launch.reservation.id)
            if booked.summary.hindrance or not booked.summary.free_nodes:
                why = booked.summary.hindrance or "it has no free host"
                raise NoCapacity(f"reservation {booked.summary.id} cannot take {launch.node}: {why}")
            request.bind(wanted, booked)
        return wanted

    def _settled(self, id: str) -> Any:
        # A new instance may not be seen at once.
        found = find(f"show {id}", self._api.compute.get_instance, id)
        return found if found and found.lifecycle_state not in ("PROVISIONING", "TERMINATING") else None

    def _trespass(self, made: Any, launch: Launch) -> PoolError | None:
        settings = self._api.settings
        said = f"{launch.node} came up outside reservation {launch.reservation.id}, and was deleted"
        if reservation_of(settings, made) != launch.reservation.id:
            return PoolError(said)  # As a wait for capacity it would be tried, and billed, without end.
        if not (launch.reservation.is_declared and settings.declared):
            return None
        beyond = declared_instances(self._api)[settings.declared.nodes :]
        return NoCapacity(said) if made.id in [one.id for one in beyond] else None

    def _cause_of_end(self, id: str) -> str:
        client, compartment = self._api.clients.work_requests, self._api.settings.compartment
        try:
            causes = [
                error.message
                for one in every("list work requests", client.list_work_requests, compartment, resource_id=id)
                if one.status == "FAILED"
                for error in every("list a work request's errors", client.list_work_request_errors, one.id)
            ]
        except Forbidden:
            causes = []
        return "; ".join(causes) or f"{id} is terminated. See its work requests"
