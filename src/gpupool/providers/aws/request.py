"""The arguments of RunInstances."""

from gpupool.domain.specs.clouds.aws import Aws
from gpupool.providers.aws.ec2 import Record, tagging
from gpupool.providers.aws.reservations import is_block
from gpupool.providers.cloud import Launch, tags

# The default, `open`, would take a slot of any reservation that matches.
_UNRESERVED = {"CapacityReservationPreference": "none"}


def for_any_machine(settings: Aws, cluster: str, launch: Launch, image: Record) -> Record:
    return {
        "ClientToken": launch.key,
        "MinCount": 1,
        "MaxCount": 1,
        "ImageId": image["ImageId"],
        "UserData": launch.user_data,  # boto3 encodes it
        "BlockDeviceMappings": _disks(image, settings.disk_gb),
        "MetadataOptions": {"HttpTokens": "required"},
        "TagSpecifications": tagging(
            ["instance", "volume", "network-interface"], {"Name": launch.node, **tags(cluster, launch)}
        ),
    }


def for_controller(settings: Aws, group: str) -> Record:
    profile = settings.instance_profile
    interface = {
        "DeviceIndex": 0,
        "SubnetId": settings.controller_subnet or settings.subnet,
        "Groups": list(
            dict.fromkeys([group, *settings.security_groups, *settings.controller_security_groups])
        ),
        "AssociatePublicIpAddress": settings.public_address,
        "DeleteOnTermination": True,
    }
    return {
        "InstanceType": settings.controller_shape,
        "IamInstanceProfile": {"Arn" if profile.startswith("arn:") else "Name": profile},
        "NetworkInterfaces": [interface],
        "CapacityReservationSpecification": _UNRESERVED,
    }


def for_gpu_node(settings: Aws, group: str, launch: Launch, reservation: Record, shape: Record) -> Record:
    shared = {"SubnetId": settings.subnet, "Groups": [group, *settings.security_groups]}
    placement = {"Tenancy": reservation["Tenancy"]}
    if arn := reservation.get("PlacementGroupArn"):
        placement["GroupName"] = arn.partition("/")[2]
    request: Record = {
        "InstanceType": reservation["InstanceType"],
        "NetworkInterfaces": [
            {**card, **shared, "DeleteOnTermination": True} for card in _cards(shape["NetworkInfo"])
        ],
        "Placement": placement,
        "CapacityReservationSpecification": _UNRESERVED,
    }
    if launch.kind == "reserved":
        target = {"CapacityReservationId": reservation["CapacityReservationId"]}
        request["CapacityReservationSpecification"] = {"CapacityReservationTarget": target}
        if is_block(reservation):
            request["InstanceMarketOptions"] = {"MarketType": "capacity-block"}
    return request


def _cards(network: Record) -> list[Record]:
    """One interface on each. Only the first has an IP address, so that the guest needs no routing rules."""
    first, *others = network["NetworkCards"]
    efas = network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0)
    first_has_efa = efas > 0 and "efa" in first.get("InterfaceTypes", ["efa"])
    return [
        {"NetworkCardIndex": 0, "DeviceIndex": 0, "InterfaceType": "efa" if first_has_efa else "interface"},
        *(
            {"NetworkCardIndex": card["NetworkCardIndex"], "DeviceIndex": 1, "InterfaceType": "efa-only"}
            for card in others[: efas - first_has_efa]
        ),
    ]


def _disks(image: Record, root_gb: int) -> list[Record]:
    """All of the image's, since it may say that one outlives the machine."""
    disks = []
    for disk in image["BlockDeviceMappings"]:
        if "Ebs" in disk:
            volume: Record = {"DeleteOnTermination": True}
            if disk["DeviceName"] == image["RootDeviceName"]:
                volume |= {"VolumeType": "gp3", "VolumeSize": max(root_gb, disk["Ebs"]["VolumeSize"])}
            disks.append({"DeviceName": disk["DeviceName"], "Ebs": volume})
    return disks
