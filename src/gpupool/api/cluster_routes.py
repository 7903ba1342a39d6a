"""Routes for a pool that runs on a cluster."""

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from gpupool.api.access import Admin
from gpupool.api.services import Plane
from gpupool.domain.clusters.finding import Finding
from gpupool.domain.specs.fields import Label
from gpupool.domain.views.pool import ClusterChange

router = APIRouter(prefix="/cluster", tags=["cluster"])


class LeaveRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dry_run: bool = False


class ManageRequest(LeaveRequest):
    partitions: list[Label] = Field([], max_length=1000, description="None named means all.")


@router.get("/findings")
def inspect_cluster(_: Admin, plane: Plane) -> list[Finding]:
    """What the cluster's configuration lacks, with the lines to add."""
    return plane.inspect_cluster()


@router.post("/manage")
def manage_cluster(caller: Admin, plane: Plane, request: ManageRequest) -> ClusterChange:
    """Put partitions under the pool's policy. The first time, eviction begins in observe mode."""
    return plane.manage_cluster(caller, request.partitions, request.dry_run)


@router.post("/leave")
def leave_cluster(caller: Admin, plane: Plane, request: LeaveRequest) -> ClusterChange:
    """Remove all that the pool has made in the cluster, and only watch it."""
    return plane.leave_cluster(caller, request.dry_run)
