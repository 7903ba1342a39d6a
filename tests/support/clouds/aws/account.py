"""What the stand-in account has before a cluster: reservations, instance types, images and networks."""

# ruff: noqa: N802

from tests.support.clouds.aws.query_server import require
from tests.support.clouds.world import END_MS, START_MS, page

REGION, ZONE, VPC, PROFILE = "us-east-2", "us-east-2a", "vpc-01", "gpupool-head"
RESERVATION = "cr-0123456789abcdef0"
SHAPES = {"h100": "p5.48xlarge", "h200": "p5en.48xlarge", "b200": "p6-b200.48xlarge"}
CARDS = {"p5.48xlarge": 32, "p5en.48xlarge": 16, "p6-b200.48xlarge": 8, "m6i.2xlarge": 1}
SUBNETS = {
    "subnet-01": {"VpcId": VPC, "AvailabilityZone": ZONE},
    "subnet-02": {"VpcId": VPC, "AvailabilityZone": "us-east-2b"},
    "subnet-03": {"VpcId": "vpc-02", "AvailabilityZone": ZONE},
}
IMAGES = {"ami-01": "Linux/UNIX", "ami-02": "Ubuntu Pro"}
IMAGE_DISKS_GB = {"/dev/sda1": 75, "/dev/sdb": 10}


def listing(key, request, records, fields, ids_key=""):
    """A page of those that pass the filters. `fields(record)` gives each filter's values."""
    require(not (request.get(ids_key) and "MaxResults" in request), "InvalidParameterCombination")
    require(request.get("MaxResults", 0) <= 1000, "InvalidParameterValue")
    for wanted in request.get("Filters", []):
        name, values = wanted["Name"], set(wanted["Values"])
        if name.startswith("tag:"):
            tags = [{"Key": name[4:], "Value": value} for value in values]
            records = [one for one in records if any(tag in one["Tags"] for tag in tags)]
        else:
            records = [one for one in records if values & set(fields(one)[name])]
    items, token = page(records, request.get("NextToken"))
    return {key: items, "NextToken": token}


class Account:
    """A method with a capital serves the action of that name."""

    def __init__(self, world):
        self.world = world
        self.reservation_fields = {}
        """Laid over those of `world.booking`."""
        self.groups = {"sg-00": {"GroupId": "sg-00", "GroupName": "ssh", "VpcId": VPC, "Tags": []}}
        self.self_rules = set()
        self.busy_group_deletions = 0
        """So many of the next fail, as when interfaces outlive their instance for a while."""

    def reservation(self):
        return (
            self._reservation(RESERVATION, self.world.booking, self.world.free_nodes)
            | self.reservation_fields
        )

    def _reservation(self, id, booking, free):
        return {
            "CapacityReservationId": id,
            "InstanceType": SHAPES[booking.gpu_type],
            "InstancePlatform": "Linux/UNIX",
            "AvailabilityZone": ZONE,
            "Tenancy": "default",
            "TotalInstanceCount": booking.nodes,
            "AvailableInstanceCount": free,
            "State": "active",
            "StartDate": START_MS,
            "EndDate": END_MS,
            "ReservationType": "default",
        }

    def DescribeCapacityReservations(self, request):
        records = [
            self._reservation(f"cr-{n:017}", one, one.nodes)
            for n, one in enumerate(self.world.other_bookings)
        ]
        records += [
            self.reservation(),
            self.reservation() | {"CapacityReservationId": "cr-0e", "State": "expired"},
            self.reservation() | {"CapacityReservationId": "cr-0c", "InstanceType": "m6i.2xlarge"},
        ]
        if ids := request.get("CapacityReservationIds"):
            require(all(id.startswith("cr-") for id in ids), "InvalidCapacityReservationId.Malformed")
            records = [one for one in records if one["CapacityReservationId"] in ids]
            require(records, "InvalidCapacityReservationId.NotFound")
        return listing("CapacityReservations", request, records, None, "CapacityReservationIds")

    def DescribeInstanceTypes(self, request):
        (name,) = request["InstanceTypes"]
        require(name in CARDS, "InvalidInstanceType", f"no such type: {name}")
        network = {"NetworkCards": [{"NetworkCardIndex": n} for n in range(CARDS[name])]}
        record = {"InstanceType": name, "NetworkInfo": network}
        for gpu_type in (gpu_type for gpu_type, shape in SHAPES.items() if shape == name):
            network["EfaInfo"] = {"MaximumEfaInterfaces": CARDS[name]}
            record["GpuInfo"] = {"Gpus": [{"Name": gpu_type.upper(), "Manufacturer": "NVIDIA", "Count": 8}]}
        return {"InstanceTypes": [record]}

    def DescribeImages(self, request):
        (id,) = request["ImageIds"]
        require(id in IMAGES, "InvalidAMIID.NotFound", f"no such image: {id}")
        disks = [
            {"DeviceName": name, "Ebs": {"VolumeSize": gb, "DeleteOnTermination": False}}
            for name, gb in IMAGE_DISKS_GB.items()
        ]
        disks.append({"DeviceName": "/dev/sdc", "VirtualName": "ephemeral0"})
        image = {"ImageId": id, "PlatformDetails": IMAGES[id], "RootDeviceName": "/dev/sda1"}
        return {"Images": [image | {"BlockDeviceMappings": disks}]}

    def DescribeSubnets(self, request):
        (id,) = request["SubnetIds"]
        require(id in SUBNETS, "InvalidSubnetID.NotFound", f"no such subnet: {id}")
        return {"Subnets": [{"SubnetId": id, **SUBNETS[id]}]}

    def DescribeSecurityGroups(self, request):
        def fields(one):
            return {"group-id": [one["GroupId"]], "group-name": [one["GroupName"]], "vpc-id": [one["VpcId"]]}

        records = [self._group(id) for id in request.get("GroupIds", list(self.groups))]
        return listing("SecurityGroups", request, records, fields, "GroupIds")

    def CreateSecurityGroup(self, request):
        name, vpc = request["GroupName"], request["VpcId"]
        with self.world.lock:
            taken = [(one["GroupName"], one["VpcId"]) for one in self.groups.values()]
            require((name, vpc) not in taken, "InvalidGroup.Duplicate")
            self.world.changes += 1
            id = f"sg-{self.world.changes:017x}"
            tags = [tag for one in request.get("TagSpecifications", []) for tag in one["Tags"]]
            self.groups[id] = {"GroupId": id, "GroupName": name, "VpcId": vpc, "Tags": tags}
            self.world.parts[id] = name
        return {"GroupId": id}

    def AuthorizeSecurityGroupIngress(self, request, way="in"):
        id = self._group(request["GroupId"])["GroupId"]
        assert request["IpPermissions"] == [{"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": id}]}]
        require((id, way) not in self.self_rules, "InvalidPermission.Duplicate")
        self.self_rules.add((id, way))
        self.world.changes += 1

    def AuthorizeSecurityGroupEgress(self, request):
        self.AuthorizeSecurityGroupIngress(request, "out")

    def DeleteSecurityGroup(self, request):
        id = self._group(request["GroupId"])["GroupId"]
        self.busy_group_deletions -= (is_busy := self.busy_group_deletions > 0)
        cards = [card for one in self.world.live for card in one.own["request"]["NetworkInterfaces"]]
        require(not is_busy and all(id not in card["Groups"] for card in cards), "DependencyViolation")
        del self.groups[id], self.world.parts[id]
        self.world.changes += 1

    def _group(self, id):
        require(id in self.groups, "InvalidGroup.NotFound", f"no such group: {id}")
        return self.groups[id]
