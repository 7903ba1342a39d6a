"""The stand-in's compute service."""

import re

from nebius.api.nebius.common import v1 as common
from nebius.api.nebius.compute import v1 as compute

from tests.support.clouds.nebius_api import catalog
from tests.support.clouds.nebius_api.catalog import FABRIC, GROUP, PRESETS, PROJECT, instant, listed
from tests.support.clouds.nebius_api.operations import Operations
from tests.support.clouds.nebius_api.server import Refusal, found, require
from tests.support.clouds.world import Full

Policy = compute.ReservationPolicy.Policy


def no_room():
    return Refusal("RESOURCE_EXHAUSTED", "no room", not_enough_resources=common.NotEnoughResources())


def id_of(one):
    return f"computeinstance-e00{one.number}"


class Compute:
    def __init__(self, world, routes):
        self.world, self.operations, self.gpu_clusters = world, Operations(), {}
        self.calls, self.refusals = [], {}
        """Each call's method and key, and what a method is to answer with instead."""
        self.ignores_policy = False
        self.failure = "INTERNAL"
        """The code with which one of `world.failing_operations` ends."""
        self.routes = routes | {
            "OperationService/Get": (common.GetOperationRequest, self.operations.get),
            "GpuClusterService/Create": (compute.CreateGpuClusterRequest, self.create_cluster),
            "GpuClusterService/Get": (compute.GetGpuClusterRequest, lambda sent: self.cluster(sent.id)),
            "GpuClusterService/List": (compute.ListGpuClustersRequest, self.list_clusters),
            "GpuClusterService/Delete": (compute.DeleteGpuClusterRequest, self.delete_cluster),
            "InstanceService/Create": (compute.CreateInstanceRequest, self.create),
            "InstanceService/Get": (compute.GetInstanceRequest, lambda sent: self.show(self.one(sent.id))),
            "InstanceService/GetByName": (common.GetByNameRequest, self.get_by_name),
            "InstanceService/List": (compute.ListInstancesRequest, self.list),
            "InstanceService/Stop": (compute.StopInstanceRequest, self.stop),
            "InstanceService/Start": (compute.StartInstanceRequest, self.start),
            "InstanceService/Delete": (compute.DeleteInstanceRequest, self.delete),
            "NodeService/SetUnhealthy": (compute.NodeSetUnhealthyRequest, self.set_unhealthy),
            "MaintenanceService/ListActive": (compute.ListMaintenanceEventsRequest, self.list_events),
        }

    def cluster(self, id):
        return found(self.gpu_clusters.get(id), id)

    def create_cluster(self, request):
        id = request.metadata.id = f"computegpucluster-{request.metadata.name}"
        if id in self.gpu_clusters:
            raise Refusal("ALREADY_EXISTS", id)
        self.gpu_clusters[id] = compute.GpuCluster(metadata=request.metadata, spec=request.spec)
        self.world.parts[id] = "fabric"
        self.world.changes += 1
        return self.operations.begin(id, lambda: None)

    def list_clusters(self, request):
        return listed(compute.ListGpuClustersResponse, list(self.gpu_clusters.values()), request)

    def delete_cluster(self, request):
        if any(one.own["spec"].gpu_cluster.id == request.id for one in self.world.live):
            raise Refusal("FAILED_PRECONDITION", "the GPU cluster has instances")
        del self.gpu_clusters[self.cluster(request.id).metadata.id]
        return self.operations.begin(request.id, lambda: self.world.parts.pop(request.id))

    def one(self, id):
        return found(next((one for one in self.world.live if id_of(one) == id), None), id)

    def named(self, name):
        return next((one for one in self.world.live if one.own["name"] == name), None)

    def get_by_name(self, request):
        return self.show(found(request.parent_id == PROJECT and self.named(request.name), request.name))

    def list(self, request):
        return listed(compute.ListInstancesResponse, [self.show(one) for one in self.world.live], request)

    def show(self, one):
        is_public = one.own["spec"].network_interfaces[0].HasField("public_ip_address")
        public = compute.PublicIPAddressStatus(address=f"192.0.2.{one.number}/32" if is_public else "")
        private = compute.IPAddressStatus(address=f"{one.address}/32")
        status = compute.InstanceStatus(
            state=compute.InstanceStatus.InstanceState[one.state.upper()],
            network_interfaces=[compute.NetworkInterfaceStatus(ip_address=private, public_ip_address=public)],
            reservation_id=GROUP if one.billing == "reserved" else "",
            maintenance_event_id=f"computemaintenance-{one.number}" if one.maintenance_ms else "",
        )
        if one.is_in_fabric:
            path = ["core-1", "spine-1", f"leaf-{one.number // 2}"]
            status.infiniband_topology_path = compute.InstanceStatusInfinibandTopologyPath(path=path)
        metadata = common.ResourceMetadata(id=id_of(one), name=one.own["name"], labels=one.tags)
        return compute.Instance(metadata=metadata, spec=one.own["spec"], status=status)

    def create(self, request):
        key = self.calls[-1][1]
        if key not in self.operations.by_key:
            self.operations.by_key[key] = self.begin_creating(request.metadata, request.spec)
        if self.world.takes("lost_replies"):
            raise Refusal("INTERNAL", "the stream was reset")
        return self.operations.by_key[key]

    def begin_creating(self, metadata, spec):
        validate(metadata, spec)
        if self.named(metadata.name):
            raise Refusal("ALREADY_EXISTS", metadata.name)
        fabric = spec.gpu_cluster.id and self.cluster(spec.gpu_cluster.id).spec.infiniband_fabric
        labels, billing, own = metadata.labels, self.billing(spec), {"name": metadata.name, "spec": spec}
        # With no host for it, the machine is still made, and stays stopped with its disk.
        is_short, self.world.is_short_of_hosts = self.world.is_short_of_hosts, False
        try:
            made = self.world.create(labels, spec.cloud_init_user_data, billing, fabric == FABRIC, **own)
        except Full:
            raise no_room() from None
        finally:
            self.world.is_short_of_hosts = is_short
        self.world.parts[f"disk-{made.number}"] = "disk"
        made.state = "stopped" if is_short or self.world.takes("failing_operations") else "running"

        def finish():
            if made.state == "stopped":
                raise no_room() if is_short else Refusal(self.failure, "the machine did not boot")

        return self.operations.begin(id_of(made), finish)

    def billing(self, spec):
        policy, platform = spec.reservation_policy, spec.resources.platform
        if platform.startswith("cpu-"):
            return "controller"
        fits = platform == f"gpu-{self.world.booking.gpu_type}-sxm" and GROUP in (
            policy.reservation_ids or [GROUP]
        )
        if policy.policy == Policy.STRICT and not self.ignores_policy:
            require(fits, "no reservation matches")
            return "reserved"
        is_taken = policy.policy == Policy.AUTO and fits and self.world.free_nodes > 0
        return "reserved" if is_taken else "on-demand"

    def stop(self, request):
        one = self.in_state(request.id, "running")
        return self.operations.begin(request.id, lambda: self.world.stop(one))

    def start(self, request):
        one = self.in_state(request.id, "stopped")

        def finish():
            try:
                self.world.start(one)
            except Full:
                raise no_room() from None

        return self.operations.begin(request.id, finish)

    def in_state(self, id, state):
        if (one := self.one(id)).state != state:
            raise Refusal("FAILED_PRECONDITION", f"{id} is {one.state}")
        return one

    def delete(self, request):
        one = self.one(request.id)

        def finish():
            self.world.delete(one)
            if one.own["spec"].boot_disk.managed_disk:
                del self.world.parts[f"disk-{one.number}"]

        return self.operations.begin(request.id, finish)

    def set_unhealthy(self, request):
        one, finding = self.in_state(request.instance_id, "running"), request.health_check_info
        require(finding.observed_at and finding.check_id and finding.description, "the check is incomplete")
        if not request.dry_run:
            self.world.report(one)
        return compute.NodeSetUnhealthyResponse()

    def list_events(self, request):
        events = [
            compute.MaintenanceEvent(
                id=f"computemaintenance-{one.number}",
                status=compute.MaintenanceEventStatus(
                    sla_deadline_ts=instant(one.maintenance_ms), maintenance_reason="firmware"
                ),
            )
            for one in self.world.live
            if one.maintenance_ms
        ]
        return listed(compute.ListMaintenanceEventsResponse, events, request)


def validate(metadata, spec):
    require(metadata.parent_id == PROJECT, "no such parent")
    require(spec.resources.preset in PRESETS.get(spec.resources.platform, ()), "no such preset")
    require(not spec.gpu_cluster.id or spec.resources.preset.startswith("8gpu"), "it cannot be clustered")
    require(len(spec.cloud_init_user_data) <= 32_768, "cloud_init_user_data is too long")
    for text in (metadata.name, *metadata.labels, *metadata.labels.values()):
        require(re.fullmatch("[a-z][a-z0-9_-]{0,62}", text), f"{text} is no name or label")
    require(spec.network_interfaces, "an interface is required")
    for interface in spec.network_interfaces:
        require(interface.name and interface.HasField("ip_address"), "an interface is incomplete")
        found(interface.subnet_id == catalog.SUBNET, interface.subnet_id)
    if disk := spec.boot_disk.managed_disk:
        family = disk.spec.source_image_family
        image = (family.image_family if family else disk.spec.source_image_id) or ""
        found(image == catalog.IMAGES[0 if family else 1], image)
