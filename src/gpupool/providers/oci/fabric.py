"""The compute cluster: the RDMA group that the GPU nodes are launched into."""

from typing import Any

from oci.core.models import CreateComputeClusterDetails

from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.providers.cloud import CLUSTER_TAG, Reservation
from gpupool.providers.oci.api import Api, ask, every, find
from gpupool.providers.oci.shapes import has_rdma


class Fabric:
    def __init__(self, api: Api, cluster: str) -> None:
        self._api, self._cluster = api, cluster

    def parts(self, reservation: Reservation) -> list[str]:
        if not has_rdma(reservation.shape) or self._given(reservation):
            return []
        return [f"compute cluster {self._cluster}, an RDMA group"]

    def prepare(self, reservation: Reservation) -> None:
        if self.parts(reservation) and not self._made(availability_domain=reservation.region):
            details = CreateComputeClusterDetails(
                availability_domain=reservation.region,
                compartment_id=self._api.settings.compartment,
                display_name=self._cluster,
                freeform_tags={CLUSTER_TAG: self._cluster},
            )
            ask("make a compute cluster", self._api.compute.create_compute_cluster, details)

    def id_for(self, reservation: Reservation) -> str | None:
        if not has_rdma(reservation.shape):
            return None
        if given := self._given(reservation):
            return given
        if not (made := self._made(availability_domain=reservation.region)):
            raise Unavailable(f"compute cluster {self._cluster} is not listed yet")
        # Should a lost reply have made two, every node must choose the same.
        return str(min(made, key=lambda one: (one.time_created, one.id)).id)

    def remove(self) -> list[str]:
        made = [one for one in self._made() if one.id != self._api.settings.compute_cluster]
        for one in made:
            ask(f"delete compute cluster {one.id}", self._api.compute.delete_compute_cluster, one.id)
        return [f"compute cluster {one.display_name}" for one in made]

    def _made(self, **filters: str) -> list[Any]:
        method, compartment = self._api.compute.list_compute_clusters, self._api.settings.compartment
        return [
            one
            for one in every("list compute clusters", method, compartment, **filters)
            if one.lifecycle_state == "ACTIVE" and (one.freeform_tags or {}).get(CLUSTER_TAG) == self._cluster
        ]

    def _given(self, reservation: Reservation) -> str | None:
        if (id := self._api.settings.compute_cluster) is None:
            return None
        found = find(f"show {id}", self._api.compute.get_compute_cluster, id)
        wanted = ("ACTIVE", self._api.settings.compartment, reservation.region.lower())
        if (
            not found
            or (found.lifecycle_state, found.compartment_id, found.availability_domain.lower()) != wanted
        ):
            raise InvalidInput(
                f"{id} is no compute cluster in `compartment` and {reservation.region}. Name one, or none",
                ("oci", "compute_cluster"),
            )
        return id
