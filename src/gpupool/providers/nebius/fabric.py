"""The GPU cluster, which joins machines over InfiniBand. A machine can enter it only as it is made."""

import contextlib

from nebius.api.nebius.common.v1 import ResourceMetadata
from nebius.api.nebius.compute import v1 as compute

from gpupool.domain.errors import InvalidInput, NotFound, PoolError
from gpupool.domain.specs.clouds.nebius import Nebius
from gpupool.providers.cloud import CLUSTER_TAG
from gpupool.providers.nebius.api import Api


class GpuClusters:
    def __init__(self, api: Api, settings: Nebius, cluster: str) -> None:
        self._api, self._settings, self._cluster = api, settings, cluster

    def planned(self, fabric: str) -> list[str]:
        if not fabric or self._named(fabric):
            return []
        return [f"GPU cluster {self._name(fabric)}"]

    def make(self, fabric: str) -> None:
        if not fabric or self._find(fabric):
            return
        name = self._name(fabric)
        request = compute.CreateGpuClusterRequest(
            metadata=ResourceMetadata(
                parent_id=self._settings.project, name=name, labels={CLUSTER_TAG: self._cluster}
            ),
            spec=compute.GpuClusterSpec(infiniband_fabric=fabric),
        )
        self._api.do(f"make the GPU cluster {name}", self._api.gpu_clusters.create, request)

    def id_on(self, fabric: str) -> str:
        """Empty for capacity that has no fabric."""
        if not fabric:
            return ""
        if not (found := self._find(fabric)):
            raise PoolError(f"The GPU cluster {self._name(fabric)} is gone. Run `cluster create` again")
        return found.metadata.id

    def remove(self) -> list[str]:
        ours = self._ours()
        for one in ours:
            request = compute.DeleteGpuClusterRequest(id=one.metadata.id)
            with contextlib.suppress(NotFound):
                self._api.do(f"delete {one.metadata.name}", self._api.gpu_clusters.delete, request)
        return [f"GPU cluster {one.metadata.name}" for one in ours]

    def _name(self, fabric: str) -> str:
        return f"gpupool-{self._cluster}-{fabric}"

    def _find(self, fabric: str) -> compute.GpuCluster | None:
        return self._named(fabric) or next(
            (one for one in self._ours() if one.spec.infiniband_fabric == fabric), None
        )

    def _named(self, fabric: str) -> compute.GpuCluster | None:
        if not (id := self._settings.gpu_cluster):
            return None
        request = compute.GetGpuClusterRequest(id=id)
        found = self._api.setting("gpu_cluster", id, self._api.gpu_clusters.get, request)
        if found.spec.infiniband_fabric != fabric:
            raise InvalidInput(
                f"The GPU cluster {id} is on {found.spec.infiniband_fabric}, and the reservation on "
                f"{fabric}. Name another, or leave `nebius.gpu_cluster` out",
                ("nebius", "gpu_cluster"),
            )
        return found

    def _ours(self) -> list[compute.GpuCluster]:
        api, project = self._api, self._settings.project
        found = api.every("GPU clusters", api.gpu_clusters.list, compute.ListGpuClustersRequest, project)
        return [one for one in found if one.metadata.labels.get(CLUSTER_TAG) == self._cluster]
