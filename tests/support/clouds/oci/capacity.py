"""Reservations, hosts and compute clusters."""

from tests.support.clouds.oci.wire import COMPARTMENT, DOMAIN, Refusal, ocid, require

RESERVATION = ocid("capacityreservation", "aaaaaaaa01")
_PLUGINS = {"Compute HPC RDMA Authentication", "Compute HPC RDMA Auto-Configuration"}


def shape_of(booking):
    return f"BM.GPU.{booking.gpu_type.upper()}.8"


def _reservation(id, parts, state="ACTIVE"):
    return {
        "id": id,
        "availabilityDomain": DOMAIN,
        "lifecycleState": state,
        "instanceReservationConfigs": parts,
    }


def part(shape, reserved, used=0):
    return {"instanceShape": shape, "reservedCount": reserved, "usedCount": used}


class Capacity:
    def __init__(self, world):
        self.world, self.compute_clusters = world, {}
        self.state, self.fault_domain, self.other_parts = "ACTIVE", None, []
        self.is_count_stale = False
        self.hosts_in_repair = 0

    def reservations(self):
        world = self.world
        used = 0 if self.is_count_stale else world.booking.nodes - world.free_nodes
        ours = part(shape_of(world.booking), world.booking.nodes, used) | {"faultDomain": self.fault_domain}
        return [
            _reservation(ocid("capacityreservation", "cpus"), [part("VM.Standard.E5.Flex", 9)]),
            _reservation(ocid("capacityreservation", "ended"), [ours], "DELETED"),
            *[
                _reservation(ocid("capacityreservation", n), [part(shape_of(one), one.nodes)])
                for n, one in enumerate(world.other_bookings)
            ],
            _reservation(RESERVATION, [*self.other_parts, ours], self.state),
        ]

    def hosts(self):
        shape = shape_of(self.world.booking)
        common = {
            "shape": shape,
            "availabilityDomain": DOMAIN,
            "health": "HEALTHY",
            "networkBlockId": "block-1",
        }
        taken = [
            {"id": one.host, "instanceId": ocid("instance", one.number), "lifecycleState": "OCCUPIED"}
            for one in self.world.live
            if one.billing != "controller"
        ]
        spare = self.world.booking.nodes - len(taken) - self.hosts_in_repair
        states = ["REPAIR"] * self.hosts_in_repair + ["AVAILABLE"] * spare
        idle = [{"id": f"idle-{n}", "lifecycleState": state} for n, state in enumerate(states)]
        return [common | one for one in taken + idle]

    def billing(self, body):
        """The worst that OCI may do: ours is the default reservation, and spills when it is full."""
        named = body.get("capacityReservationId", RESERVATION)
        fits = body["shape"] == shape_of(self.world.booking) and self.fault_domain in (
            None,
            body.get("faultDomain"),
        )
        require(fits or not body.get("capacityReservationId"), "The reservation has no such configuration")
        if "GPU" not in body["shape"]:
            return "controller"
        return "reserved" if named == RESERVATION and fits and self.world.free_nodes else "on-demand"

    def is_in_fabric(self, body):
        if "computeClusterId" not in body:
            return False
        group = self.compute_clusters[body["computeClusterId"]]
        require(
            group["lifecycleState"] == "ACTIVE" and body["shape"].startswith("BM."), "Not in that cluster"
        )
        plugins = body.get("agentConfig", {}).get("pluginsConfig", [])
        return {one["name"] for one in plugins if one["desiredState"] == "ENABLED"} >= _PLUGINS

    def make_compute_cluster(self, body):
        require((body["availabilityDomain"], body["compartmentId"]) == (DOMAIN, COMPARTMENT), "No such place")
        id = ocid("computecluster", len(self.compute_clusters))
        made = body | {"id": id, "lifecycleState": "ACTIVE", "timeCreated": "2026-01-01T00:00:00Z"}
        self.compute_clusters[id] = self.world.parts[id] = made
        self.world.changes += 1
        return made

    def delete_compute_cluster(self, id):
        if any(one.own["body"].get("computeClusterId") == id for one in self.world.live):
            raise Refusal(409, "IncorrectState", "The compute cluster has instances")
        self.world.parts.pop(id)["lifecycleState"] = "DELETED"
        self.world.changes += 1
