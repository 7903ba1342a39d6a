"""What is sent to make a machine."""

from nebius.api.nebius.common.v1 import ResourceMetadata
from nebius.api.nebius.compute import v1 as compute

from gpupool.domain.specs.clouds.nebius import Nebius
from gpupool.providers.cloud import Launch, tags
from gpupool.providers.machine_names import machine_name

IMAGE_ID_PREFIX = "computeimage-"


def launch_request(
    settings: Nebius, cluster: str, launch: Launch, gpu_cluster: str
) -> compute.CreateInstanceRequest:
    is_controller, name, labels = launch.kind == "controller", machine_name(launch), tags(cluster, launch)
    shape = settings.controller_shape if is_controller else launch.reservation.shape
    image = (is_controller and settings.controller_image) or settings.image
    platform, _, preset = shape.partition("/")
    interface = compute.NetworkInterfaceSpec(
        name="eth0",
        subnet_id=settings.subnet,
        ip_address=compute.IPAddress(),
        security_groups=[compute.SecurityGroup(id=id) for id in settings.security_groups],
    )
    if is_controller and settings.public_address:
        # A static one lasts through a stop, and still goes with the machine.
        interface.public_ip_address = compute.PublicIPAddress(static=True)
    spec = compute.InstanceSpec(
        resources=compute.ResourcesSpec(platform=platform, preset=preset),
        network_interfaces=[interface],
        boot_disk=compute.AttachedDiskSpec(
            attach_mode=compute.AttachedDiskSpec.AttachMode.READ_WRITE,
            managed_disk=compute.ManagedDisk(name=name, labels=labels, spec=_disk(image, settings.disk_gb)),
        ),
        cloud_init_user_data=launch.user_data,
    )
    if is_controller:
        spec.service_account_id = settings.service_account
    else:
        # A node that fails is gpupool's to restart and test.
        spec.recovery_policy = compute.InstanceRecoveryPolicy.FAIL
        spec.reservation_policy = _reservation_policy(launch)
    if gpu_cluster:
        spec.gpu_cluster = compute.InstanceGpuClusterSpec(id=gpu_cluster)
    metadata = ResourceMetadata(parent_id=settings.project, name=name, labels=labels)
    return compute.CreateInstanceRequest(metadata=metadata, spec=spec)


def _reservation_policy(launch: Launch) -> compute.ReservationPolicy:
    """Never the default, AUTO, which takes whichever kind of capacity it finds."""
    policy = compute.ReservationPolicy
    if launch.kind == "reserved":
        return policy(policy=policy.Policy.STRICT, reservation_ids=[launch.reservation.id])
    return policy(policy=policy.Policy.FORBID)


def _disk(image: str, size_gb: int) -> compute.DiskSpec:
    disk = compute.DiskSpec(type=compute.DiskSpec.DiskType.NETWORK_SSD, size_gibibytes=size_gb)
    if image.startswith(IMAGE_ID_PREFIX):
        disk.source_image_id = image
    else:
        disk.source_image_family = compute.SourceImageFamily(image_family=image)
    return disk
