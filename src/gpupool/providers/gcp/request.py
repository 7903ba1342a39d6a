"""The instance that a launch asks for."""

from google.cloud import compute_v1 as compute

from gpupool.domain.specs.clouds.gcp import Gcp
from gpupool.providers.cloud import Launch, tags
from gpupool.providers.gcp.api import last_name
from gpupool.providers.gcp.shapes import shape_named
from gpupool.providers.machine_names import machine_name


def controller(settings: Gcp, cluster: str, launch: Launch) -> compute.Instance:
    image = settings.controller_image or settings.image
    made = _instance(settings, cluster, launch, settings.controller_shape)
    made.disks.append(_boot_disk(settings, image, settings.controller_disk_type))
    scopes = ["https://www.googleapis.com/auth/cloud-platform"]
    made.service_accounts.append(compute.ServiceAccount(email=settings.service_account, scopes=scopes))
    if settings.public_address:
        made.network_interfaces[0].access_configs.append(compute.AccessConfig(type_="ONE_TO_ONE_NAT"))
    return made


def gpu_node(
    settings: Gcp,
    cluster: str,
    launch: Launch,
    booked: compute.Reservation,
    fabric: list[compute.NetworkInterface],
) -> compute.Instance:
    """It must have all that the reservation has, or it does not match."""
    shape, like = launch.reservation.shape, booked.specific_reservation.instance_properties
    zone = f"zones/{settings.zone}"
    made = _instance(settings, cluster, launch, shape)
    made.network_interfaces[0].nic_type = "GVNIC"
    made.network_interfaces.extend(fabric)
    made.disks.append(_boot_disk(settings, settings.image, shape_named(shape).disk_type))
    for ssd in like.local_ssds:
        kind = {"disk_type": f"{zone}/diskTypes/local-ssd", "disk_size_gb": ssd.disk_size_gb}
        made.disks.append(
            compute.AttachedDisk(
                type_="SCRATCH", auto_delete=True, interface=ssd.interface or "NVME", initialize_params=kind
            )
        )
    for card in like.guest_accelerators:
        link = f"{zone}/acceleratorTypes/{last_name(card.accelerator_type)}"
        made.guest_accelerators.append(
            compute.AcceleratorConfig(accelerator_type=link, accelerator_count=card.accelerator_count)
        )
    if like.min_cpu_platform:
        made.min_cpu_platform = like.min_cpu_platform
    made.scheduling = compute.Scheduling(on_host_maintenance="TERMINATE", automatic_restart=True)
    if launch.kind == "reserved":
        _bind(made, booked, settings.reservation_project or settings.project)
    return made


def _bind(made: compute.Instance, booked: compute.Reservation, owner: str) -> None:
    made.reservation_affinity = compute.ReservationAffinity(
        consume_reservation_type="SPECIFIC_RESERVATION",
        key="compute.googleapis.com/reservation-name",
        values=[f"projects/{owner}/reservations/{booked.name}"],
    )
    made.resource_policies.extend(booked.resource_policies.values())
    if booked.deployment_type == "DENSE":
        made.scheduling.provisioning_model = "RESERVATION_BOUND"
        made.scheduling.instance_termination_action = "DELETE"  # Stopped, its disk would bill on.


def _instance(settings: Gcp, cluster: str, launch: Launch, shape: str) -> compute.Instance:
    return compute.Instance(
        name=machine_name(launch),
        hostname=f"{launch.node}.gpupool.internal",
        machine_type=f"zones/{settings.zone}/machineTypes/{shape}",
        labels=tags(cluster, launch),
        tags={"items": list(settings.network_tags)},
        metadata={"items": [{"key": "user-data", "value": launch.user_data}]},
        network_interfaces=[{"subnetwork": subnetwork_link(settings)}],
        # By default it would take any open reservation that fits.
        reservation_affinity={"consume_reservation_type": "NO_RESERVATION"},
    )


def _boot_disk(settings: Gcp, image: str, disk_type: str) -> compute.AttachedDisk:
    made_of = {
        "source_image": image,
        "disk_size_gb": settings.disk_gb,
        "disk_type": f"zones/{settings.zone}/diskTypes/{disk_type}",
    }
    return compute.AttachedDisk(boot=True, auto_delete=True, initialize_params=made_of)


def subnetwork_link(settings: Gcp) -> str:
    if "/" in settings.subnetwork:
        return settings.subnetwork
    return f"projects/{settings.project}/regions/{settings.region}/subnetworks/{settings.subnetwork}"
