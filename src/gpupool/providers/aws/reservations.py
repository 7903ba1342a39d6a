"""Capacity Reservations, Capacity Blocks and their instance types."""

from gpupool.domain.errors import InvalidInput, NotFound
from gpupool.domain.instants import to_ms
from gpupool.providers.aws.ec2 import Ec2, Record
from gpupool.providers.cloud import Reservation

_BLOCK_TAKEN_EARLY_MS = 30 * 60_000
_ENDED = ("expired", "cancelled", "failed", "payment-failed", "unsupported")
_UNKNOWN = ("InvalidCapacityReservationId.NotFound", "InvalidCapacityReservationId.Malformed")


class Reservations:
    def __init__(self, ec2: Ec2, region: str) -> None:
        self._ec2, self._region = ec2, region
        self._shapes: dict[str, Record] = {}

    def with_gpus(self) -> list[Reservation]:
        found = self._ec2.every("describe_capacity_reservations", "CapacityReservations", MaxResults=1000)
        return [
            self.read(one)
            for one in found
            if one["State"] not in _ENDED and "GpuInfo" in self.shape(one["InstanceType"])
        ]

    def record(self, id: str) -> Record:
        found = self._ec2.every(
            "describe_capacity_reservations", "CapacityReservations", _UNKNOWN, CapacityReservationIds=[id]
        )
        if not found:
            raise NotFound(
                f"AWS has no capacity reservation '{id}' in {self._region}. "
                "Check `reservation` (an id such as cr-0123456789abcdef0), `aws.region` and the account."
            )
        return found[0]

    def shape(self, name: str) -> Record:
        if name not in self._shapes:
            found = self._ec2.every("describe_instance_types", "InstanceTypes", InstanceTypes=[name])
            if not found:
                raise InvalidInput(f"AWS has no instance type '{name}' in {self._region}. Name another.")
            self._shapes[name] = found[0]
        return self._shapes[name]

    def read(self, record: Record) -> Reservation:
        id, shape = record["CapacityReservationId"], record["InstanceType"]
        gpus = self.shape(shape).get("GpuInfo", {}).get("Gpus")
        if not gpus:
            raise InvalidInput(f"Reservation '{id}' is for {shape}, which has no GPUs. Name another.")
        end_ms = to_ms(record["EndDate"]) if "EndDate" in record else None
        return Reservation(
            id=id,
            region=record["AvailabilityZone"],
            shape=shape,
            gpu_type=gpus[0]["Name"].lower().replace(" ", "-"),
            node_gpus=sum(one["Count"] for one in gpus),
            nodes=record["TotalInstanceCount"],
            free_nodes=record.get("AvailableInstanceCount"),
            start_ms=to_ms(record["StartDate"]) if "StartDate" in record else None,
            end_ms=end_ms,
            ends_machines_ms=end_ms - _BLOCK_TAKEN_EARLY_MS if end_ms and is_block(record) else None,
            hindrance=hindrance(record),
        )


def is_block(record: Record) -> bool:
    return record.get("ReservationType") == "capacity-block"


def hindrance(record: Record) -> str:
    if record["State"] != "active":
        return f"it is {record['State']}, not active"
    if record.get("Interruptible"):
        return "it is interruptible, so its owner can take the machines back at any time"
    return ""
