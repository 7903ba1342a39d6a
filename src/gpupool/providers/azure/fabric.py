"""The set that machines must share to reach each other over InfiniBand.

An availability set is the one that Azure documents for single machines, but it cannot be in a zone.
"""

from typing import Any

from azure.mgmt.compute import models

from gpupool.domain.errors import InvalidInput, PoolError
from gpupool.domain.specs.clouds.azure import Azure
from gpupool.providers.azure.api import Api, answer_to
from gpupool.providers.azure.place import Place
from gpupool.providers.azure.reservations import region_and_zones
from gpupool.providers.cloud import CLUSTER_TAG, Reservation


def is_scale_set(id: str) -> bool:
    return "/virtualmachinescalesets/" in id.lower()


class Fabric:
    def __init__(self, api: Api, settings: Azure, cluster: str, place: Place) -> None:
        self._api, self._settings, self._cluster, self._place = api, settings, cluster, place
        self._group, self._name = settings.resource_group, f"gpupool-{cluster}"

    def id(self, reservation: Reservation) -> str:
        kind = "virtualMachineScaleSets" if region_and_zones(reservation)[1] else "availabilitySets"
        group = f"/subscriptions/{self._settings.subscription}/resourceGroups/{self._group}"
        return self._settings.fabric_set or f"{group}/providers/Microsoft.Compute/{kind}/{self._name}"

    def planned(self, reservation: Reservation) -> list[str]:
        if not (id := self._settings.fabric_set):
            return [self._in_words(is_scale_set(self.id(reservation)))]
        mode = self._place.fabric_set(id).get("properties", {}).get("orchestrationMode")
        if mode != "Flexible" if is_scale_set(id) else region_and_zones(reservation)[1]:
            raise InvalidInput(
                "`azure.fabric_set` must be a Flexible scale set, or an availability set for capacity "
                "that is in no zone",
                ("azure", "fabric_set"),
            )
        return []

    def make(self, reservation: Reservation) -> None:
        if not self.planned(reservation):
            return
        region, zones = region_and_zones(reservation)
        if (found := self._find(bool(zones))) is not None:
            if not self._is_ours(found):
                raise PoolError(
                    f"{found.id} is not this cluster's. Remove it, or name it as `azure.fabric_set`"
                )
            return
        compute, tags = self._api.compute, {CLUSTER_TAG: self._cluster}
        what, names = f"make the {self._in_words(bool(zones))}", (self._group, self._name)
        if zones:
            layout = models.VirtualMachineScaleSetProperties(
                orchestration_mode="Flexible", platform_fault_domain_count=1, single_placement_group=True
            )
            made = models.VirtualMachineScaleSet(location=region, zones=zones, tags=tags, properties=layout)
            self._api.do(
                what, lambda: compute.virtual_machine_scale_sets.begin_create_or_update(*names, made)
            )
        else:
            plain = models.AvailabilitySet(
                location=region,
                tags=tags,
                sku=models.Sku(name="Aligned"),  # For managed disks.
                properties=models.AvailabilitySetProperties(
                    platform_fault_domain_count=1, platform_update_domain_count=1
                ),
            )
            answer_to(what, lambda: compute.availability_sets.create_or_update(*names, plain))

    def remove(self) -> list[str]:
        compute, names, removed = self._api.compute, (self._group, self._name), []
        for is_zonal in (False, True):
            if (found := self._find(is_zonal)) is None or not self._is_ours(found):
                continue
            what = f"delete the {self._in_words(is_zonal)}"
            if is_zonal:
                self._require_empty(found.id)
                self._api.do(what, lambda: compute.virtual_machine_scale_sets.begin_delete(*names))
            else:
                answer_to(what, lambda: compute.availability_sets.delete(*names))
            removed.append(self._in_words(is_zonal))
        return removed

    def _require_empty(self, id: str) -> None:
        """A scale set takes its machines with it, whoever made them."""
        client, members = self._api.compute.virtual_machines, f"'virtualMachineScaleSet/id' eq '{id}'"
        if left := answer_to("list machines", lambda: list(client.list(self._group, filter=members))):
            raise PoolError(
                f"The {self._in_words(True)} still has {left[0].name}. Delete or detach that first"
            )

    def _find(self, is_zonal: bool) -> Any:
        compute = self._api.compute
        client = compute.virtual_machine_scale_sets if is_zonal else compute.availability_sets
        return self._api.find(self._in_words(is_zonal), lambda: client.get(self._group, self._name))

    def _is_ours(self, found: Any) -> bool:
        return bool((found.tags or {}).get(CLUSTER_TAG) == self._cluster)

    def _in_words(self, is_zonal: bool) -> str:
        return f"{'scale set' if is_zonal else 'availability set'} {self._name}"
