"""What the stand-in only tells: the project, its platforms, images and subnet, and the capacity blocks."""

from datetime import UTC, datetime

from nebius.api.nebius.capacity import v1 as capacity
from nebius.api.nebius.common.v1 import ResourceMetadata
from nebius.api.nebius.compute import v1 as compute
from nebius.api.nebius.iam import v2 as iam
from nebius.api.nebius.vpc import v1 as vpc

from tests.support.clouds.nebius_api.server import found, require
from tests.support.clouds.world import END_MS, START_MS, page

TENANT, PROJECT, SUBNET, REGION = "tenant-e00a", "project-e00a", "vpcsubnet-e00a", "eu-north1"
IMAGES = ("ubuntu24.04-cuda12", "computeimage-e00a")
GROUP, FABRIC = "capacityblockgroup-e00block10", "fabric-3"
PRESETS = {
    "cpu-d3": {"8vcpu-32gb": 0},
    "gpu-h100-sxm": {"1gpu-16vcpu-200gb": 1, "8gpu-128vcpu-1600gb": 8},
    "gpu-h200-sxm": {"1gpu-16vcpu-200gb": 1, "8gpu-128vcpu-1600gb": 8},
    "gpu-b200-sxm": {"8gpu-160vcpu-1792gb": 8, "1gpu-20vcpu-224gb": 1},
}
GroupStatus, Interval = capacity.CapacityBlockGroupStatus, capacity.CurrentContinuousInterval


def instant(ms):
    return datetime.fromtimestamp(ms / 1000, UTC)


def listed(reply_class, items, request, parent=PROJECT):
    require(request.parent_id == parent, f"the parent must be {parent}")
    require(request.page_size <= 200, "the page is too large")
    some, token = page(items, request.page_token)
    return reply_class(items=some, next_page_token=token or "")


class Catalog:
    def __init__(self, world):
        self.world = world
        self.group_status = {}
        """Fields to put over those of the booking's group."""
        self.routes = {
            "ProjectService/Get": (iam.GetProjectRequest, self.project),
            "SubnetService/Get": (vpc.GetSubnetRequest, self.subnet),
            "PlatformService/List": (compute.ListPlatformsRequest, self.platforms),
            "ImageService/Get": (compute.GetImageRequest, lambda request: self.image(request.id)),
            "ImageService/GetLatestByFamily": (
                compute.GetImageLatestByFamilyRequest,
                lambda request: self.image(request.image_family),
            ),
            "CapacityBlockGroupService/Get": (capacity.GetCapacityBlockGroupRequest, self.get_group),
            "CapacityBlockGroupService/List": (capacity.ListCapacityBlockGroupsRequest, self.list_groups),
        }

    def project(self, request):
        found(request.id == PROJECT, request.id)
        metadata = ResourceMetadata(id=PROJECT, parent_id=TENANT)
        return iam.Project(metadata=metadata, spec=iam.ProjectSpec(region=REGION))

    def subnet(self, request):
        found(request.id == SUBNET, request.id)
        return vpc.Subnet(metadata=ResourceMetadata(id=SUBNET, parent_id=PROJECT))

    def image(self, name):
        found(name in IMAGES, name)
        return compute.Image(status=compute.ImageStatus(min_disk_size_bytes=40 * 2**30))

    def platforms(self, request):
        def platform(name, presets):
            made = [
                compute.Preset(name=preset, resources=compute.PresetResources(gpu_count=gpus))
                for preset, gpus in presets.items()
            ]
            spec = compute.PlatformSpec(presets=made)
            return compute.Platform(metadata=ResourceMetadata(name=name), spec=spec)

        return listed(compute.ListPlatformsResponse, [platform(*one) for one in PRESETS.items()], request)

    def bookings(self):
        others = {f"{GROUP[:-1]}{n}": one for n, one in enumerate(self.world.other_bookings, 1)}
        return others | {GROUP: self.world.booking}

    def get_group(self, request):
        return self.group(request.id, found(self.bookings().get(request.id), request.id))

    def list_groups(self, request):
        groups = [self.group(*one) for one in self.bookings().items()]
        return listed(capacity.ListCapacityBlockGroupsResponse, groups, request, TENANT)

    def group(self, id, booking):
        used = booking.nodes - self.world.free_nodes if id == GROUP else 0
        affinity = capacity.ResourceAffinityComputeV1(platform=f"gpu-{booking.gpu_type}-sxm", fabric=FABRIC)
        status = {
            "region": REGION,
            "resource_affinity": capacity.ResourceAffinity(compute_v1=affinity),
            "state": GroupStatus.State.STATE_ACTIVE,
            "current_limit": 8 * booking.nodes,
            "usage": 8 * used,
            "usage_state": GroupStatus.UsageState["USAGE_STATE_USED" if used else "USAGE_STATE_NOT_USED"],
            "current_continuous_interval": Interval(
                start_time=instant(START_MS),
                end_time=instant(END_MS),
                quantity=8 * booking.nodes,
                state=Interval.State.STATE_ACTIVE,
            ),
        } | (self.group_status if id == GROUP else {})
        return capacity.CapacityBlockGroup(metadata=ResourceMetadata(id=id), status=GroupStatus(**status))
