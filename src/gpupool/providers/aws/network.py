"""The subnets that the settings name, and the security group that EFA needs."""

from gpupool.domain.errors import Conflict, InvalidInput
from gpupool.domain.specs.clouds.aws import Aws
from gpupool.providers.aws.ec2 import Ec2, Record, tagging, tags_of, where
from gpupool.providers.cloud import CLUSTER_TAG, Reservation
from gpupool.providers.patience import Patience


class Network:
    def __init__(self, ec2: Ec2, settings: Aws, cluster: str, patience: Patience) -> None:
        self._ec2, self._settings, self._cluster, self._patience = ec2, settings, cluster, patience
        self.group_name = f"gpupool-{cluster}"

    def check(self) -> None:
        settings = self._settings
        vpc = self._subnet(settings.subnet)["VpcId"]
        vpcs = {id: self._subnet(id)["VpcId"] for id in [settings.controller_subnet] if id}
        if ids := [*settings.security_groups, *settings.controller_security_groups]:
            groups = self._ec2.every("describe_security_groups", "SecurityGroups", GroupIds=ids)
            vpcs |= {group["GroupId"]: group["VpcId"] for group in groups}
        for id, its_vpc in vpcs.items():
            if its_vpc != vpc:
                raise InvalidInput(f"{id} is in {its_vpc}. Name one in {vpc}, where `aws.subnet` is.")

    def check_zone(self, reservation: Reservation) -> None:
        zone = self._subnet(self._settings.subnet)["AvailabilityZone"]
        if zone != reservation.region:
            raise InvalidInput(
                f"{self._settings.subnet} is in {zone}. Name a subnet in {reservation.region}, "
                f"where reservation '{reservation.id}' is.",
                ("aws", "subnet"),
            )

    def group(self) -> str | None:
        """A cluster's name is its own in the VPC, so a namesake that gpupool did not make is an error."""
        filters = [where("group-name", self.group_name), where("vpc-id", self._vpc())]
        for found in self._ec2.every("describe_security_groups", "SecurityGroups", Filters=filters):
            if tags_of(found).get(CLUSTER_TAG) != self._cluster:
                raise Conflict(
                    f"Security group {self.group_name} exists, and is not gpupool's. Rename the cluster."
                )
            return str(found["GroupId"])
        return None

    def make_group(self) -> None:
        if self.group() is None:
            self._ec2.call(
                "create_security_group",
                ["InvalidGroup.Duplicate"],
                GroupName=self.group_name,
                Description=f"All traffic among the machines of gpupool cluster {self._cluster}",
                VpcId=self._vpc(),
                TagSpecifications=tagging(["security-group"], {CLUSTER_TAG: self._cluster}),
            )
        id = self._patience.until(f"Making {self.group_name}", self.group)
        rule = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": id}]}
        # EFA's packets are not IP, so the default rule for all addresses does not let them out.
        for action in ("authorize_security_group_ingress", "authorize_security_group_egress"):
            self._ec2.call(action, ["InvalidPermission.Duplicate"], GroupId=id, IpPermissions=[rule])

    def remove_group(self) -> list[str]:
        filters = [where("group-name", self.group_name), where(f"tag:{CLUSTER_TAG}", self._cluster)]
        groups = self._ec2.every("describe_security_groups", "SecurityGroups", Filters=filters)
        for group in groups:
            self._remove(group["GroupId"])
        return [f"security group {self.group_name} ({group['GroupId']})" for group in groups]

    def _remove(self, id: str) -> None:
        def is_gone() -> bool | None:
            # The interfaces of a terminated instance hold it a little longer.
            self._ec2.call(
                "delete_security_group", ["DependencyViolation", "InvalidGroup.NotFound"], GroupId=id
            )
            left = self._ec2.every(
                "describe_security_groups", "SecurityGroups", Filters=[where("group-id", id)]
            )
            return None if left else True

        self._patience.until(f"The use of security group {id} by an interface or another group", is_gone)

    def _vpc(self) -> str:
        return str(self._subnet(self._settings.subnet)["VpcId"])

    def _subnet(self, id: str) -> Record:
        found = self._ec2.every("describe_subnets", "Subnets", SubnetIds=[id])
        if not found:
            raise InvalidInput(f"AWS has no subnet '{id}' in {self._settings.region}. Name another.")
        return found[0]
