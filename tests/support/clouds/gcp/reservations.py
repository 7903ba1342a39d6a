"""The zone's reservations, and what an instance must be to use one."""

from datetime import UTC

from gpupool.domain.instants import to_datetime
from tests.support.clouds.gcp.operations import PROJECT, Failure, last, require
from tests.support.clouds.world import END_MS, START_MS

NAME = "reserved-01"
SHAPES = {"h100": "a3-highgpu-8g", "h200": "a3-ultragpu-8g", "b200": "a4-highgpu-8g"}
_CARDS = {"h100": "nvidia-h100-80gb", "h200": "nvidia-h200-141gb", "b200": "nvidia-b200"}
_POLICY = f"projects/{PROJECT}/regions/us-central1/resourcePolicies/close"


def instant(at_ms):
    return to_datetime(at_ms, UTC).isoformat().replace("+00:00", "Z")


class Reservations:
    def __init__(self, world):
        self.world, self.owner, self.shape = world, PROJECT, None
        self.fields, self.counts = {}, {}
        """Laid over those of the world's booking."""
        self.is_delivered, self.start_ms = True, START_MS

    def _shown(self, name, booking, used=0, shape=None):
        properties = {
            "machineType": shape or SHAPES[booking.gpu_type],
            "guestAccelerators": [{"acceleratorType": _CARDS[booking.gpu_type], "acceleratorCount": 8}],
            "localSsds": [{"diskSizeGb": "375", "interface": "NVME"}] * 2,
        }
        counts = {"count": str(booking.nodes), "assuredCount": str(booking.nodes), "inUseCount": str(used)}
        return {
            "name": name,
            "status": "READY",
            "deploymentType": "DENSE",
            "deleteAtTime": instant(END_MS),
            "specificReservationRequired": True,
            "resourcePolicies": {"policy": _POLICY},
            "specificReservation": counts | {"instanceProperties": properties},
        }

    @property
    def ours(self):
        world = self.world
        shown = self._shown(NAME, world.booking, world.booking.nodes - world.free_nodes, self.shape)
        shown["specificReservation"] |= self.counts
        return shown | self.fields

    def listed(self):
        cpus = {
            "name": "cpus",
            "specificReservation": {"instanceProperties": {"machineType": "n2-standard-8"}},
        }
        others = [self._shown(f"other-{n}", one) for n, one in enumerate(self.world.other_bookings)]
        return [cpus, *others, *[self.ours] * self.is_delivered]

    def futures(self):
        properties = self.ours["specificReservation"]["instanceProperties"]
        status = {"procurementStatus": "FULFILLED", "autoCreatedReservations": [f"reservations/{NAME}"]}
        future = {
            "name": "order-1",
            "reservationName": NAME,
            "deploymentType": "DENSE",
            "specificReservationRequired": True,
            "status": status if self.is_delivered else {"procurementStatus": "APPROVED"},
            "timeWindow": {"startTime": instant(self.start_ms), "endTime": instant(END_MS)},
            "specificSkuProperties": {
                "totalCount": self.world.booking.nodes,
                "instanceProperties": properties,
            },
        }
        return [future]

    def billing(self, body):
        ours, affinity = self.ours, body.get("reservationAffinity", {})
        like, scheduling = ours["specificReservation"]["instanceProperties"], body.get("scheduling", {})
        shape, kind = last(body["machineType"]), affinity.get("consumeReservationType", "ANY_RESERVATION")
        if not shape.startswith("a"):
            require(kind != "SPECIFIC_RESERVATION", "No available resources in specified reservations")
            return "controller"
        require(scheduling.get("onHostMaintenance") == "TERMINATE", "GPUs cannot migrate live")
        is_bound = scheduling.get("provisioningModel") == "RESERVATION_BOUND"
        if kind != "SPECIFIC_RESERVATION":
            require(not is_bound, "RESERVATION_BOUND needs a specific reservation")
            is_open = kind == "ANY_RESERVATION" and not ours["specificReservationRequired"]
            return "reserved" if is_open and self.world.free_nodes else "on-demand"
        require(affinity["key"] == "compute.googleapis.com/reservation-name", "Invalid affinity key")
        require(affinity["values"] == [f"projects/{self.owner}/reservations/{NAME}"], "No such reservation")
        require(is_bound == (ours["deploymentType"] == "DENSE"), "Wrong provisioning model")
        require(is_bound == (scheduling.get("instanceTerminationAction") in ("STOP", "DELETE")), "No action")
        ssds = [disk["interface"] for disk in body["disks"] if disk.get("type") == "SCRATCH"]
        matches = (shape, ssds, body.get("resourcePolicies")) == (
            like["machineType"],
            ["NVME"] * 2,
            [_POLICY],
        )
        require(matches, "No available resources in specified reservations")
        if not self.world.free_nodes:
            message = f"Specified reservation '{NAME}' does not have available resources for the request."
            raise Failure("CONDITION_NOT_MET", message)
        return "reserved"
