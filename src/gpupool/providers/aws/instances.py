"""What EC2 says of instances: their states, their places in the network, and their scheduled events."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from gpupool.domain.errors import PoolError
from gpupool.domain.instants import to_ms
from gpupool.providers.aws.ec2 import Ec2, Record, tags_of, where
from gpupool.providers.cloud import CLUSTER_TAG, Machine, MachineState, Maintenance, owner_of

_STATES: dict[str, MachineState] = {
    "pending": "starting",
    "running": "running",
    "stopping": "stopping",
    "stopped": "stopped",
    "shutting-down": "deleting",
}
_EVENTS = ("instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop")
_UNKNOWN = ("InvalidInstanceID.NotFound", "InvalidInstanceID.Malformed")
_TOPOLOGY_IDS = 100


def state_of(record: Record | None) -> str:
    return str(record["State"]["Name"]) if record else "terminated"


class Instances:
    def __init__(self, ec2: Ec2, cluster: str) -> None:
        self._ec2, self._cluster = ec2, cluster
        self._switches: dict[tuple[str, datetime], tuple[str, ...]] = {}
        """By id and time of start: an instance moves only while it is stopped."""

    def by_id(self, id: str) -> Record | None:
        """Also None for one so new that EC2 does not list it yet."""
        return next(iter(self._describe(InstanceIds=[id])), None)

    def by_token(self, token: str) -> Record | None:
        return next(iter(self._describe(Filters=[where("client-token", token)])), None)

    def of_cluster(self) -> list[Record]:
        filters = [where(f"tag:{CLUSTER_TAG}", self._cluster), where("instance-state-name", *_STATES)]
        return self._describe(Filters=filters, MaxResults=500)

    def as_machines(self, records: Sequence[Record]) -> list[Machine]:
        # A node is of use without its place, and the next look asks again.
        with suppress(PoolError):
            self._locate(records)
        return [
            Machine(
                one["InstanceId"],
                _STATES[state_of(one)],
                *owner_of(self._cluster, tags_of(one)),
                address=one.get("PrivateIpAddress", ""),
                public_address=one.get("PublicIpAddress", ""),
                reservation=one.get("CapacityReservationId"),
                switches=self._switches.get((one["InstanceId"], one["LaunchTime"]), ()),
            )
            for one in records
        ]

    def events(self, ids: Sequence[str]) -> list[Maintenance]:
        """The first of each. Asking for all that have one takes fewer requests than asking by id."""
        statuses = self._ec2.every(
            "describe_instance_status",
            "InstanceStatuses",
            Filters=[where("event.code", *_EVENTS)],
            IncludeAllInstances=True,
            MaxResults=1000,
        )
        wanted, planned = set(ids), []
        for status in statuses:
            coming = [
                event
                for event in status.get("Events", [])
                if not event.get("Description", "").startswith(("[Completed]", "[Canceled]"))
            ]
            if coming and status["InstanceId"] in wanted:
                first = min(coming, key=lambda event: event["NotBefore"])
                why = f"{first['Code']}: {first.get('Description', '')}"
                planned.append(Maintenance(status["InstanceId"], why, to_ms(first["NotBefore"])))
        return planned

    def _describe(self, **request: object) -> list[Record]:
        groups = self._ec2.every("describe_instances", "Reservations", _UNKNOWN, **request)
        return [one for group in groups for one in group["Instances"]]

    def _locate(self, records: Sequence[Record]) -> None:
        started = {
            one["InstanceId"]: one["LaunchTime"]
            for one in records
            if state_of(one) == "running"
            and (one["InstanceId"], one["LaunchTime"]) not in self._switches
            and any(card.get("InterfaceType", "").startswith("efa") for card in one["NetworkInterfaces"])
        }
        ids = list(started)
        for first in range(0, len(ids), _TOPOLOGY_IDS):
            some = ids[first : first + _TOPOLOGY_IDS]
            for place in self._ec2.every("describe_instance_topology", "Instances", InstanceIds=some):
                if nodes := place.get("NetworkNodes"):
                    self._switches[place["InstanceId"], started[place["InstanceId"]]] = tuple(nodes)
