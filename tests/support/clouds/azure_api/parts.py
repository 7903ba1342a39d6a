"""Sets, interfaces, addresses and disks. They are in `world.parts`, by their ids in lower case."""

from functools import partial

from tests.support.clouds.azure_api.manager import COMPUTE, NETWORK, Refusal, found, require

SCALE_SETS, AVAILABILITY_SETS = f"{COMPUTE}/virtualMachineScaleSets", f"{COMPUTE}/availabilitySets"
INTERFACES, ADDRESSES = f"{NETWORK}/networkInterfaces", f"{NETWORK}/publicIPAddresses"
DISKS = f"{COMPUTE}/disks"


class Parts:
    def __init__(self, manager):
        self.manager, self.world, self.all = manager, manager.world, manager.world.parts
        self.locks = {}
        """How many more deletions each part refuses."""
        for kind in (SCALE_SETS, AVAILABILITY_SETS, INTERFACES, ADDRESSES, DISKS):
            manager.route("GET", kind, partial(self.list, kind.lower()))
            manager.route("GET", f"{kind}/*", lambda call, _: (200, found(self.all.get(call.path.lower()))))
            manager.route("DELETE", f"{kind}/*", self.delete)
        manager.route("PUT", f"{SCALE_SETS}/*", self.put_scale_set)
        manager.route("PUT", f"{AVAILABILITY_SETS}/*", self.put_availability_set)

    def add(self, kind, name, body):
        self.world.changes += 1
        self.all[f"{kind}/{name}".lower()] = made = {"id": f"{kind}/{name}", "name": name, **body}
        return made

    def list(self, kind, call):
        return self.manager.listed(call, [part for id, part in self.all.items() if id.startswith(kind)])

    def put_scale_set(self, call, name):
        require(call.body["properties"].get("orchestrationMode") == "Flexible", "a profile is required")
        return self.manager.begin(lambda: None, 201, self.add(SCALE_SETS, name, call.body))

    def put_availability_set(self, call, name):
        require(call.body.get("sku") == {"name": "Aligned"}, "managed disks need an Aligned set")
        return 200, self.add(AVAILABILITY_SETS, name, call.body)

    def delete(self, call, name):
        id = call.path.lower()
        if self.locks.get(id):
            self.locks[id] -= 1
            raise Refusal(400, "NicReservedForAnotherVm")
        members = [one for one in self.world.live if one.own["set"] == id]
        if members and "availabilitysets" in id:
            raise Refusal(409, "OperationNotAllowed", "the set has machines")
        for one in members:
            self.world.delete(one)
        if "availabilitysets" in id:
            del self.all[id]
            return 200, None
        return self.manager.begin(lambda: self.all.pop(id))

    def attach(self, id, name, number, address, request):
        """Gives the machine's interface, and whether each part is to be deleted with it."""
        (wanted,) = request["properties"]["networkProfile"]["networkInterfaceConfigurations"]
        (addressing,) = (one["properties"] for one in wanted["properties"]["ipConfigurations"])
        disk = self.add(DISKS, name, {"tags": request["tags"], "managedBy": id, "properties": {}})
        own = {"privateIPAddress": address}
        properties = {"virtualMachine": {"id": id}, "ipConfigurations": [{"properties": own}]}
        interface = self.add(
            INTERFACES, f"{name}-nic", {"tags": wanted.get("tags"), "properties": properties}
        )
        options = [
            (disk, request["properties"]["storageProfile"]["osDisk"]),
            (interface, wanted["properties"]),
        ]
        if public := addressing.get("publicIPAddressConfiguration"):
            properties = {"ipAddress": f"192.0.2.{number}", "ipConfiguration": {"id": interface["id"]}}
            made = self.add(ADDRESSES, f"{name}-ip", {"tags": public.get("tags"), "properties": properties})
            own["publicIPAddress"] = {"id": made["id"]}
            options.append((made, public["properties"]))
        return interface["id"], {
            part["id"].lower(): how.get("deleteOption") == "Delete" for part, how in options
        }

    def detach(self, is_deleted_by_id):
        for id, is_deleted in is_deleted_by_id.items():
            part = self.all.pop(id) if is_deleted else self.all[id]
            part.pop("managedBy", None)
            for holder in ("virtualMachine", "ipConfiguration"):
                part["properties"].pop(holder, None)
