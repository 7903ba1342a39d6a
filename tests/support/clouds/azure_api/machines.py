"""The stand-in's virtual machines. One that is `stopped` in the world is deallocated, unless `is_held`."""

import base64
import re
from datetime import UTC, datetime

from tests.support.clouds.azure_api.catalog import BLOCK, GPUS, SHAPES, SUBNET
from tests.support.clouds.azure_api.manager import COMPUTE, REGION, ROOT, Refusal, found, require
from tests.support.clouds.json_server import HangUp
from tests.support.clouds.world import START_MS, Full

MACHINES = f"{COMPUTE}/virtualMachines"
NO_ROOM = Refusal(200, "AllocationFailed", "Allocation failed")


class Machines:
    def __init__(self, manager, catalog, parts):
        self.manager, self.world, self.catalog, self.parts = manager, manager.world, catalog, parts
        self.reports, self.is_strict, self.has_contract = {}, True, False
        route = manager.route
        route("GET", MACHINES, self.list)
        route("GET", f"{ROOT}/providers/Microsoft.Compute/virtualMachines", self.list)
        route("GET", f"{MACHINES}/*", self.get)
        route("PUT", f"{MACHINES}/*", self.put)
        route("DELETE", f"{MACHINES}/*", self.delete)
        route("POST", f"{MACHINES}/*/*", self.act)
        route("PUT", f"{ROOT}/providers/Microsoft.Impact/workloadImpacts/*", self.report)

    def named(self, name):
        return next((one for one in self.world.live if one.own["name"] == name), None)

    def list(self, call):
        require("$expand" not in call.query, "expand needs a scale set's filter")
        wanted = call.query.get("$filter", "").lower()
        members = [one for one in self.world.live if not wanted or wanted.endswith(f"'{one.own['set']}'")]
        if call.query.get("statusOnly") == "true":
            views = [{"id": one.own["id"], "properties": {"instanceView": view(one)}} for one in members]
            return self.manager.listed(call, views)
        # A list spells the resource group in capitals.
        shown = [show(one) | {"id": one.own["id"].replace("/Gpus/", "/GPUS/")} for one in members]
        return self.manager.listed(call, shown)

    def get(self, call, name):
        one = found(self.named(name))
        self.manager.finish(one.own["creation"])
        shown = show(one)
        if call.query.get("$expand") == "instanceView":
            shown["properties"]["instanceView"] = view(one)
        return 200, shown

    def put(self, call, name):
        if self.named(name):
            if call.headers.get("If-None-Match") == "*":
                raise Refusal(412, "PreconditionFailed")
            raise Refusal(409, "PropertyChangeNotAllowed", "Changing the key or customData is not allowed")
        one = self.create(name, call.body)
        reply = self.manager.begin(lambda: self.provision(one), 201, show(one))
        one.own["creation"] = self.manager.operations[-1]
        if self.world.takes("lost_replies"):
            raise HangUp
        return reply

    def create(self, name, request):
        properties, user_data = request["properties"], validate(request)
        set_id, is_in_fabric = self.grouping(request)
        billing, taken = self.billing(request)
        # With no host for it, the machine is still made, with its disk and interface.
        is_short, self.world.is_short_of_hosts = self.world.is_short_of_hosts, False
        has_no_room = is_short or (billing == "reserved" and self.world.free_nodes <= 0)
        own = {"id": f"{MACHINES}/{name}", "name": name, "request": request, "set": set_id, "taken": taken}
        one = self.world.create(
            request["tags"], user_data, "" if has_no_room else billing, is_in_fabric, **own
        )
        self.world.is_short_of_hosts, one.own["provisioning"] = is_short, "creating"
        interface, one.own["parts"] = self.parts.attach(own["id"], name, one.number, one.address, request)
        properties["networkProfile"]["networkInterfaces"] = [{"id": interface}]
        return one

    def grouping(self, request):
        properties = request["properties"]
        named = properties.get("virtualMachineScaleSet") or properties.get("availabilitySet")
        if not named:
            return "", False
        chosen = found(self.parts.all.get(named["id"].lower()))
        require(chosen.get("zones") == request.get("zones"), "the set is in another zone")
        return named["id"].lower(), "sku" in chosen or chosen["properties"].get(
            "singlePlacementGroup"
        ) is True

    def billing(self, request):
        properties, has_room = request["properties"], self.world.free_nodes > 0
        size, profile = properties["hardwareProfile"]["vmSize"], properties.get("capacityReservation", {})
        fits = size == SHAPES[self.world.booking.gpu_type]
        if group := profile.get("capacityReservationGroup"):
            require(group["id"].lower() == BLOCK.lower(), "that is no capacity reservation group")
            require(fits and request.get("zones") == self.catalog.zones, "no reservation matches")
            if self.catalog.type == "Block" and self.is_strict:
                return "reserved", "Block"
            return "reserved" if has_room and self.is_strict else "on-demand", "Targeted"
        if not GPUS[size]:
            return "controller", "NotEligible"
        if profile.get("disableCapacityReservationAssignment"):
            return "on-demand", "Disabled"
        return "reserved" if self.has_contract and fits and has_room else "on-demand", "NotEligible"

    def provision(self, one):
        refusal = None if one.billing else NO_ROOM
        if not refusal and self.world.takes("failing_operations"):
            refusal = Refusal(200, "InternalExecutionError", "An internal error occurred")
        one.own["provisioning"] = f"failed/{refusal.error['code']}" if refusal else "succeeded"
        if refusal:
            raise refusal

    def delete(self, call, name):
        if not (one := self.named(name)):
            return 204, None

        def work():
            self.world.delete(one)
            self.parts.detach(one.own["parts"])

        return self.manager.begin(work)

    def act(self, call, name, action):
        one = found(self.named(name))
        if one.state != "running" and action not in ("start", "deallocate"):
            raise Refusal(409, "OperationNotAllowed", f"'{action}' needs a running machine")
        if action == "performmaintenance" and not (one.maintenance_ms and one.own.get("may_maintain", True)):
            raise Refusal(409, "OperationNotAllowed", "maintenance cannot be started now")
        work = {
            "restart": self.world.reboot,
            "deallocate": self.deallocate,
            "start": self.start,
            "redeploy": self.redeploy,
            "performmaintenance": self.redeploy,
        }[action]
        return self.manager.begin(lambda: work(one))

    def deallocate(self, one):
        self.world.stop(one)
        one.own.update(billed_as=one.billing or one.own["billed_as"], is_held=False)
        one.billing = ""

    def start(self, one):
        if not one.billing and one.own["billed_as"] == "reserved" and self.world.free_nodes <= 0:
            raise NO_ROOM
        try:
            self.world.start(one)
        except Full:
            raise NO_ROOM from None
        one.billing = one.billing or one.own["billed_as"]

    def redeploy(self, one):
        one.own["was_maintained"] = bool(one.maintenance_ms)
        self.start(one)
        one.host += "-next"

    def report(self, call, name):
        impact = call.body["properties"]
        one = found(self.named(impact["impactedResourceId"].rpartition("/")[2]))
        require(one.state == "running" or one.own.get("is_held"), "the machine is on no host")
        require(impact["additionalProperties"]["PhysicalHostName"], "PhysicalHostName is required")
        require(impact["additionalProperties"]["VmUniqueId"] == f"vm-{one.number}", "VmUniqueId is wrong")
        require(datetime.fromisoformat(impact["startDateTime"]) and impact["impactDescription"], "incomplete")
        if name not in self.reports:
            self.world.report(one)
        self.reports[name] = impact
        return 200, call.body


def validate(request):
    """Gives the user data."""
    properties, tags = request["properties"], request["tags"]
    require(request["location"] == REGION and not any("_" in key for key in properties), "unknown member")
    require(len(tags) <= 50 and not re.search(r"[<>%&\\?/]", "".join(tags)), "a tag is wrong")
    require(properties["hardwareProfile"]["vmSize"] in GPUS, "no such size")
    require(properties["networkProfile"]["networkApiVersion"], "networkApiVersion is required")
    require(SUBNET in str(properties["networkProfile"]), "no such subnet")
    system = properties["osProfile"]
    require(system["adminUsername"] and system["linuxConfiguration"]["ssh"]["publicKeys"], "no way to log in")
    user_data = base64.b64decode(system["customData"], validate=True)
    require(len(user_data) <= 65_535, "customData is too long")
    return user_data.decode()


def show(one):
    state = one.own["provisioning"].partition("/")[0].title()
    properties = one.own["request"]["properties"] | {"provisioningState": state, "vmId": f"vm-{one.number}"}
    properties["timeCreated"] = datetime.fromtimestamp(START_MS / 1000 + one.number, UTC).isoformat()
    return one.own["request"] | {"id": one.own["id"], "name": one.own["name"], "properties": properties}


def view(one):
    statuses = [{"code": f"ProvisioningState/{one.own['provisioning']}"}]
    if one.own["provisioning"] == "succeeded":
        off = "stopped" if one.own.get("is_held") else "deallocated"
        statuses.append({"code": f"PowerState/{'running' if one.state == 'running' else off}"})
    shown = {"statuses": statuses, "capacityReservationType": one.own["taken"]}
    if one.maintenance_ms or one.own.get("was_maintained"):
        start = datetime.fromtimestamp((one.maintenance_ms or 0) / 1000, UTC)
        shown["maintenanceRedeployStatus"] = {
            "isCustomerInitiatedMaintenanceAllowed": one.own.get("may_maintain", True),
            "maintenanceWindowStartTime": start.isoformat(),
            "lastOperationResultCode": "None" if one.maintenance_ms else "MaintenanceCompleted",
        }
    return shown
