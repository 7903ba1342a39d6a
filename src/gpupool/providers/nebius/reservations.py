"""Capacity block groups. They belong to the tenant, and count GPUs."""

from datetime import datetime
from functools import cached_property

from nebius.api.nebius.capacity import v1 as capacity
from nebius.api.nebius.compute.v1 import ListPlatformsRequest, Platform, Preset
from nebius.api.nebius.iam.v2 import GetProjectRequest, Project

from gpupool.domain.errors import NotFound
from gpupool.domain.instants import to_ms
from gpupool.providers.cloud import Reservation
from gpupool.providers.nebius.api import Api


def instant_ms(instant: datetime | None) -> int | None:
    return None if instant is None else to_ms(instant)


class Reservations:
    def __init__(self, api: Api, project_id: str) -> None:
        self._api, self._project_id = api, project_id

    @cached_property
    def project(self) -> Project:
        id = self._project_id
        return self._api.setting("project", id, self._api.projects.get, GetProjectRequest(id=id))

    @cached_property
    def presets(self) -> dict[str, list[Preset]]:
        """By platform, for those that the project is offered."""
        platforms: list[Platform] = self._api.every(
            "platforms", self._api.platforms.list, ListPlatformsRequest, self._project_id
        )
        return {one.metadata.name: list(one.spec.presets) for one in platforms}

    def all(self) -> list[Reservation]:
        tenant, request = self.project.metadata.parent_id, capacity.ListCapacityBlockGroupsRequest
        groups = self._api.every(f"the capacity blocks of {tenant}", self._api.blocks.list, request, tenant)
        return [self._read(one) for one in groups if _has_gpus(one) and not _has_ended(one.status)]

    def one(self, id: str) -> Reservation:
        return self._read(self._group(id))

    def fabric(self, id: str) -> str:
        return _affinity(self._group(id)).fabric

    def _group(self, id: str) -> capacity.CapacityBlockGroup:
        request = capacity.GetCapacityBlockGroupRequest(id=id)
        group = self._api.find(f"the capacity block group {id}", self._api.blocks.get, request)
        if group is None or not _has_gpus(group):
            raise NotFound(
                f"Nebius has no capacity block group '{id}' for GPU machines. "
                "`nebius capacity capacity-block-group list --parent-id TENANT` gives the ids"
            )
        return group

    def _read(self, group: capacity.CapacityBlockGroup) -> Reservation:
        status, platform = group.status, _affinity(group).platform
        interval = status.current_continuous_interval
        largest = max(self.presets.get(platform, []), key=lambda one: one.resources.gpu_count, default=None)
        # Another region's platform may not be listed for this project. An SXM board has eight GPUs.
        node_gpus = largest.resources.gpu_count if largest else 8 if "-sxm" in platform else 1
        is_known = status.usage_state.name in ("USAGE_STATE_USED", "USAGE_STATE_NOT_USED")
        return Reservation(
            id=group.metadata.id,
            region=status.region,
            shape=f"{platform}/{largest.name}" if largest else platform,
            gpu_type=platform.split("-")[1],
            node_gpus=node_gpus,
            nodes=(status.current_limit or interval.quantity) // node_gpus,
            free_nodes=max(0, status.current_limit - status.usage) // node_gpus if is_known else None,
            start_ms=instant_ms(interval.start_time),
            end_ms=instant_ms(interval.end_time),
            hindrance=self._hindrance(status, platform),
        )

    def _hindrance(self, status: capacity.CapacityBlockGroupStatus, platform: str) -> str:
        if status.region != (region := self.project.spec.region):
            return f"it is in {status.region}, and `nebius.project` is in {region}"
        if not self.presets.get(platform):
            return f"the project is not offered the platform {platform}"
        if _has_ended(status):
            return "it has ended"
        if status.current_limit:
            return ""
        if status.next_change_at and status.next_change_to:
            return f"it has no GPUs until {status.next_change_at:%Y-%m-%d %H:%M %Z}"
        return f"it has no GPUs now, and its state is {status.state.name.removeprefix('STATE_').lower()}"


def _affinity(group: capacity.CapacityBlockGroup) -> capacity.ResourceAffinityComputeV1:
    return group.status.resource_affinity.compute_v1 or capacity.ResourceAffinityComputeV1()


def _has_gpus(group: capacity.CapacityBlockGroup) -> bool:
    return _affinity(group).platform.startswith("gpu-")


def _has_ended(status: capacity.CapacityBlockGroupStatus) -> bool:
    """A gap between two intervals is no end."""
    return status.current_continuous_interval.state.name == "STATE_EXPIRED" and not status.next_change_to
