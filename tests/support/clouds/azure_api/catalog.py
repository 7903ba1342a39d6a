"""What the stand-in only tells: the network, sizes, images and capacity reservations."""

from tests.support.clouds.azure_api.manager import COMPUTE, GROUP, NETWORK, REGION, ROOT, found

VNET = f"{NETWORK}/virtualNetworks/main"
SUBNET, SECURITY_GROUP = f"{VNET}/subnets/gpus", f"{NETWORK}/networkSecurityGroups/ssh"
IDENTITY = f"{GROUP}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/head"
IMAGE, IMAGE_ID = "microsoft-dsvm:ubuntu-hpc:2404:latest", f"{COMPUTE}/galleries/ours/images/head"
# No size with eight B200s is known. This one shows that any name serves.
SHAPES = {"h100": "Standard_ND96isr_H100_v5", "h200": "Standard_ND96isr_H200_v5", "b200": "Example_B200_v0"}
GPUS = {"Standard_D8s_v5": 0, "Standard_ND128isr_NDR_GB200_v6": 4} | dict.fromkeys(SHAPES.values(), 8)
BLOCK = f"{COMPUTE}/capacityReservationGroups/block"
RESERVATION = f"{BLOCK}/capacityReservations/nodes10"


class Catalog:
    def __init__(self, manager):
        self.manager, self.world = manager, manager.world
        self.type, self.zones, self.prefix = "Block", ["1"], "10.0.0.0/16"
        self.schedule = {"start": "2026-01-01", "end": "2100-01-01"}
        route, everywhere = manager.route, f"{ROOT}/providers/Microsoft.Compute"
        for id in (GROUP, SUBNET, SECURITY_GROUP, IMAGE_ID):
            route("GET", id, lambda call: (200, {"properties": {}}))
        route("GET", IDENTITY, lambda call: (200, {"properties": {"clientId": "client-1"}}))
        route("GET", VNET, self.network)
        route("GET", f"{everywhere}/skus", self.sizes)
        images = "publishers/microsoft-dsvm/artifacttypes/vmimage/offers/ubuntu-hpc/skus/2404/versions"
        route("GET", f"{everywhere}/locations/{REGION}/{images}", lambda call: (200, [{"name": "24.04.1"}]))
        route("GET", f"{everywhere}/capacityReservationGroups", self.list_groups)
        groups = f"{COMPUTE}/capacityReservationGroups/*"
        route("GET", groups, lambda call, name: (200, self.group(name)))
        route("GET", f"{groups}/capacityReservations", self.list_reservations)
        route("GET", f"{groups}/capacityReservations/*", self.get_reservation)

    def network(self, call):
        return 200, {"location": REGION, "properties": {"addressSpace": {"addressPrefixes": [self.prefix]}}}

    def sizes(self, call):
        def size(name, gpus):
            capabilities = [{"name": "vCPUs", "value": "96"}, {"name": "GPUs", "value": str(gpus)}]
            return {"resourceType": "virtualMachines", "name": name, "capabilities": capabilities[: 1 + gpus]}

        return self.manager.listed(call, [size(*one) for one in GPUS.items()])

    def bookings(self):
        others = {f"other{n}": one for n, one in enumerate(self.world.other_bookings)}
        return others | {"block": self.world.booking}

    def group(self, name):
        found(name in self.bookings())
        id = f"{COMPUTE}/capacityReservationGroups/{name}"
        return {"id": id, "location": REGION, "properties": {"reservationType": self.type}}

    def list_groups(self, call):
        return self.manager.listed(call, [self.group(name) for name in self.bookings()])

    def reservations(self, group):
        id, booking = self.group(group)["id"], self.bookings()[group]
        sizes = {"cpus": ("Standard_D8s_v5", 4), "nodes10": (SHAPES[booking.gpu_type], booking.nodes)}
        return {
            name: {
                "id": f"{id}/capacityReservations/{name}",
                "location": REGION,
                "zones": self.zones,
                "sku": {"name": size, "capacity": count},
                "properties": {"scheduleProfile": self.schedule},
            }
            for name, (size, count) in sizes.items()
        }

    def list_reservations(self, call, group):
        return self.manager.listed(call, list(self.reservations(group).values()))

    def get_reservation(self, call, group, name):
        reservation = found(self.reservations(group).get(name))
        if call.query.get("$expand") == "instanceView":
            used = [{"id": one.own["id"]} for one in self.world.live if one.billing == "reserved"]
            use = {"virtualMachinesAllocated": used if group == "block" else []}
            reservation["properties"]["instanceView"] = {"utilizationInfo": use}
        return 200, reservation
