"""The instance that a launch asks for."""

import base64
from typing import Any

from oci.core import models

from gpupool.domain.specs.clouds.oci import Oci
from gpupool.providers.cloud import Launch, tags
from gpupool.providers.oci.reservations import Booking

_RDMA_PLUGINS = ("Compute HPC RDMA Authentication", "Compute HPC RDMA Auto-Configuration")


def controller(settings: Oci, cluster: str, launch: Launch) -> Any:
    image = settings.controller_image or settings.image
    made = _instance(settings, cluster, launch, settings.controller_shape, image)
    namespace, key = settings.controller_tag.split(".")
    made.defined_tags = {namespace: {key: cluster}}
    made.create_vnic_details.assign_public_ip = settings.public_address
    if settings.controller_shape.endswith(".Flex"):
        made.shape_config = models.LaunchInstanceShapeConfigDetails(
            ocpus=float(settings.controller_ocpus), memory_in_gbs=float(settings.controller_memory_gb)
        )
    return made


def gpu_node(settings: Oci, cluster: str, launch: Launch, compute_cluster: str | None) -> Any:
    made = _instance(settings, cluster, launch, launch.reservation.shape, settings.image)
    if compute_cluster:
        plugins = [
            models.InstanceAgentPluginConfigDetails(name=name, desired_state="ENABLED")
            for name in _RDMA_PLUGINS
        ]
        made.compute_cluster_id = compute_cluster
        made.agent_config = models.LaunchInstanceAgentConfigDetails(plugins_config=plugins)
    return made


def bind(made: Any, booked: Booking) -> None:
    if not booked.summary.is_declared:
        made.capacity_reservation_id = booked.summary.id
        made.fault_domain = booked.roomiest.fault_domain
        made.cluster_placement_group_id = booked.roomiest.cluster_placement_group_id


def _instance(settings: Oci, cluster: str, launch: Launch, shape: str, image: str) -> Any:
    return models.LaunchInstanceDetails(
        availability_domain=launch.reservation.region,
        compartment_id=settings.compartment,
        display_name=launch.node,
        shape=shape,
        capacity_reservation_id="",  # Left out, it would be the tenancy's default reservation.
        freeform_tags=tags(cluster, launch),
        metadata={"user_data": base64.b64encode(launch.user_data.encode()).decode()},
        source_details=models.InstanceSourceViaImageDetails(
            image_id=image, boot_volume_size_in_gbs=settings.disk_gb
        ),
        create_vnic_details=models.CreateVnicDetails(
            subnet_id=settings.subnet, nsg_ids=list(settings.security_groups), assign_public_ip=False
        ),
        instance_options=models.InstanceOptions(are_legacy_imds_endpoints_disabled=True),
    )
