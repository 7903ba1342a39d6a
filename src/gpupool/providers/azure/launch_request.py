"""What is sent to make a machine. It is made of the SDK's models, since a dict is sent as it is spelled."""

import base64

from azure.mgmt.compute import models
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from gpupool.domain.specs.clouds.azure import Azure
from gpupool.providers.azure.fabric import is_scale_set
from gpupool.providers.azure.reservations import group_of, region_and_zones
from gpupool.providers.cloud import Launch, tags
from gpupool.providers.machine_names import machine_name

_ADMIN = "azureuser"


def launch_request(settings: Azure, cluster: str, launch: Launch, fabric_set: str) -> models.VirtualMachine:
    is_controller, labels = launch.kind == "controller", tags(cluster, launch)
    shape = settings.controller_shape if is_controller else launch.reservation.shape
    image = (is_controller and settings.controller_image) or settings.image
    disk = models.OSDisk(
        name=machine_name(launch),
        create_option="FromImage",
        delete_option="Delete",
        disk_size_gb=settings.disk_gb,
        managed_disk=models.ManagedDiskParameters(storage_account_type="Premium_LRS"),
    )
    properties = models.VirtualMachineProperties(
        hardware_profile=models.HardwareProfile(vm_size=shape),
        storage_profile=models.StorageProfile(image_reference=_image(image), os_disk=disk),
        os_profile=_system(launch),
        network_profile=_network(settings, launch, labels),
        capacity_reservation=_capacity(launch),
    )
    identity = None
    if is_controller:
        identities = {settings.identity: models.UserAssignedIdentitiesValue()}
        identity = models.VirtualMachineIdentity(type="UserAssigned", user_assigned_identities=identities)
    elif is_scale_set(fabric_set):
        properties.virtual_machine_scale_set = models.SubResource(id=fabric_set)
    else:
        properties.availability_set = models.SubResource(id=fabric_set)
    region, zones = region_and_zones(launch.reservation)
    return models.VirtualMachine(
        location=region, zones=zones, tags=labels, identity=identity, properties=properties
    )


def _capacity(launch: Launch) -> models.CapacityReservationProfile | None:
    if launch.kind == "on-demand":
        # Otherwise it takes from any Open reservation that fits.
        return models.CapacityReservationProfile(disable_capacity_reservation_assignment=True)
    if launch.kind == "controller" or launch.reservation.is_declared:
        return None
    group = models.SubResource(id=group_of(launch.reservation))
    return models.CapacityReservationProfile(capacity_reservation_group=group)


def _image(image: str) -> models.ImageReference:
    if image.startswith("/"):
        return models.ImageReference(id=image)
    publisher, offer, sku, version = image.split(":")
    return models.ImageReference(publisher=publisher, offer=offer, sku=sku, version=version)


def _system(launch: Launch) -> models.OSProfile:
    # Azure insists on an administrator with a key. Nobody keeps this one's private half.
    unused = Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    key = models.SshPublicKey(path=f"/home/{_ADMIN}/.ssh/authorized_keys", key_data=unused.decode())
    return models.OSProfile(
        computer_name=launch.node,
        admin_username=_ADMIN,
        custom_data=base64.b64encode(launch.user_data.encode()).decode(),
        linux_configuration=models.LinuxConfiguration(
            disable_password_authentication=True, ssh=models.SshConfiguration(public_keys=[key])
        ),
    )


def _network(settings: Azure, launch: Launch, labels: dict[str, str]) -> models.NetworkProfile:
    """Azure makes the interface with the machine, so a refused launch leaves none behind."""
    name = machine_name(launch)
    address = models.VirtualMachineNetworkInterfaceIPConfigurationProperties(
        subnet=models.SubResource(id=settings.subnet), primary=True
    )
    if launch.kind == "controller" and settings.public_address:
        address.public_ip_address_configuration = models.VirtualMachinePublicIPAddressConfiguration(
            name=name,
            tags=labels,
            sku=models.PublicIPAddressSku(name="Standard"),
            properties=models.VirtualMachinePublicIPAddressConfigurationProperties(
                delete_option="Delete", public_ip_allocation_method="Static"
            ),
        )
    interface = models.VirtualMachineNetworkInterfaceConfigurationProperties(
        primary=True,
        delete_option="Delete",
        enable_accelerated_networking=launch.kind != "controller",
        ip_configurations=[
            models.VirtualMachineNetworkInterfaceIPConfiguration(name="ip", properties=address)
        ],
    )
    if settings.security_group:
        interface.network_security_group = models.SubResource(id=settings.security_group)
    return models.NetworkProfile(
        network_api_version="2022-11-01",
        network_interface_configurations=[
            models.VirtualMachineNetworkInterfaceConfiguration(name=name, tags=labels, properties=interface)
        ],
    )
