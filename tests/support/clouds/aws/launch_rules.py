"""What EC2 makes of a RunInstances request."""

import base64

from tests.support.clouds.aws.account import CARDS, IMAGE_DISKS_GB, IMAGES, PROFILE, SHAPES, SUBNETS
from tests.support.clouds.aws.query_server import require

_BAD, _MIXED = "InvalidParameterValue", "InvalidParameterCombination"


def check(request, groups):
    require((request["MinCount"], request["MaxCount"]) == (1, 1), _BAD)
    token = request["ClientToken"]
    require(token.isascii() and len(token) <= 64, _BAD, "ClientToken")
    require(len(base64.b64decode(request.get("UserData", ""))) <= 16_384, _BAD, "user data is over 16 KB")
    require(
        request.get("IamInstanceProfile", {"Name": PROFILE}) == {"Name": PROFILE}, _BAD, "no such profile"
    )
    for tags in (one["Tags"] for one in request.get("TagSpecifications", [])):
        require(len(tags) <= 50, "TagLimitExceeded")
        for key, value in ((tag["Key"], tag["Value"]) for tag in tags):
            require(len(key) <= 127 and len(value) <= 256 and not key.startswith("aws:"), _BAD, key)
    for disk in request.get("BlockDeviceMappings", []):
        least_gb = IMAGE_DISKS_GB[disk["DeviceName"]]
        require(disk["Ebs"].get("VolumeSize", least_gb) >= least_gb, "InvalidBlockDeviceMapping")
    cards = request["NetworkInterfaces"]
    places = [(card.get("NetworkCardIndex", 0), card["DeviceIndex"]) for card in cards]
    require(places[0] == (0, 0) and len(set(places)) == len(places), _BAD, "device indexes")
    require(max(places)[0] < CARDS[request["InstanceType"]], _BAD, "no such network card")
    require(cards[0].get("InterfaceType") != "efa-only", _BAD, "the primary interface needs an address")
    require(len(cards) == 1 or not any(card.get("AssociatePublicIpAddress") for card in cards), _MIXED)
    require(all(id in groups for card in cards for id in card["Groups"]), "InvalidGroup.NotFound")


def billing(request, reservation):
    wish = request.get("CapacityReservationSpecification", {})
    market = request.get("InstanceMarketOptions", {}).get("MarketType")
    is_block = reservation["ReservationType"] == "capacity-block"
    placement, arn = request.get("Placement", {}), reservation.get("PlacementGroupArn")
    asked = {
        "InstanceType": request["InstanceType"],
        "InstancePlatform": IMAGES[request["ImageId"]],
        "AvailabilityZone": SUBNETS[request["NetworkInterfaces"][0]["SubnetId"]]["AvailabilityZone"],
        "Tenancy": placement.get("Tenancy", "default"),
        "State": "active",
    }
    matches = asked.items() <= reservation.items()
    matches &= not arn or arn.endswith(f"/{placement.get('GroupName')}")
    if target := wish.get("CapacityReservationTarget"):
        is_known = target["CapacityReservationId"] == reservation["CapacityReservationId"]
        require(is_known, "InvalidCapacityReservationId.NotFound")
        require(matches, _BAD, "the instance does not match the reservation")
        require((market == "capacity-block") == is_block, _BAD, "the market type does not match")
        return "reserved"
    require(market is None, _MIXED, "a market type needs a target")
    preference = wish.get("CapacityReservationPreference", "open")
    if preference != "none" and matches and not is_block and reservation["AvailableInstanceCount"] > 0:
        return "reserved"
    require(preference != "capacity-reservations-only", "ReservationCapacityExceeded")
    return "on-demand" if request["InstanceType"] in SHAPES.values() else "controller"


def is_in_fabric(request, self_rules):
    """EFA on every card, in a group that is open to itself both ways."""
    ready = {
        card.get("NetworkCardIndex", 0)
        for card in request["NetworkInterfaces"]
        if card.get("InterfaceType") in ("efa", "efa-only")
        and any({(id, "in"), (id, "out")} <= self_rules for id in card["Groups"])
    }
    return len(ready) == CARDS[request["InstanceType"]]


def parts(request):
    """Each volume and interface, and whether it goes with the instance."""
    disks = {one["DeviceName"]: one["Ebs"] for one in request.get("BlockDeviceMappings", [])}
    made = {name: disks.get(name, {}) for name in IMAGE_DISKS_GB}
    made |= {f"eni{n}": card for n, card in enumerate(request["NetworkInterfaces"])}
    return {name: part.get("DeleteOnTermination", False) for name, part in made.items()}
