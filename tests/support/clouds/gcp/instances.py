"""Instances. Each verb checks its request, and gives what its operation will do."""

import re

from tests.support.clouds.gcp.networks import NICS
from tests.support.clouds.gcp.operations import (
    LINK,
    ZONE,
    Failure,
    Refusal,
    failing,
    last,
    not_found,
    require,
)
from tests.support.clouds.gcp.reservations import NAME, instant
from tests.support.clouds.world import Full

_STATUS = {"running": "RUNNING", "stopped": "TERMINATED", "repairing": "REPAIRING"}
_BEHAVIOURS = {"BEHAVIOR_UNSPECIFIED", "PERFORMANCE", "SILENT_DATA_CORRUPTION", "UNRECOVERABLE_GPU_ERROR"}


class Instances:
    def __init__(self, world, networks, reservations, operations):
        self.world, self.networks, self.reservations, self.operations = (
            world,
            networks,
            reservations,
            operations,
        )
        self.failures = {}
        """How the next operation of each verb ends."""
        self.consumed, self.can_reschedule = NAME, True
        self.is_repair_slow = False
        """Otherwise the days of a repair pass at once, and the mended host counts as another."""

    def named(self, name):
        if found := [one for one in self.world.live if one.own["body"]["name"] == name]:
            return found[0]
        raise not_found(name)

    def shown(self, one):
        body = one.own["body"]
        first, *others = body["networkInterfaces"]
        public = [config | {"natIP": f"203.0.113.{one.number}"} for config in first.get("accessConfigs", [])]
        status = {}
        if one.billing == "reserved" and one.state == "running":
            status["physicalHost"] = f"/block-1/rack-1/{one.host}"
            link = f"projects/1234/zones/{ZONE}/reservations/{self.consumed}"
            status["reservationConsumptionInfo"] = {"consumedReservation": link}
        if one.maintenance_ms:
            status["upcomingMaintenance"] = {
                "windowStartTime": instant(one.maintenance_ms),
                "canReschedule": self.can_reschedule,
                "maintenanceStatus": one.own.get("maintenance", "PENDING"),
                "maintenanceReasons": ["PLANNED_UPDATE"],
            }
        return body | {
            "id": str(one.number),
            "labels": one.tags,
            "machineType": f"{LINK}/{body['machineType']}",
            "status": "STAGING" if one.own["is_staging"] else _STATUS[one.state],
            "networkInterfaces": [first | {"networkIP": one.address, "accessConfigs": public}, *others],
            "resourceStatus": status,
        }

    def insert(self, body):
        name, shape, labels = body["name"], last(body["machineType"]), body.get("labels", {})
        require(re.fullmatch("[a-z]([a-z0-9-]{0,61}[a-z0-9])?", name), "Invalid name")
        require(
            all(re.fullmatch("[a-z0-9_-]{0,63}", word) for pair in labels.items() for word in pair), "Label"
        )
        if any(one.own["body"]["name"] == name for one in self.world.live):
            raise Refusal(409, "alreadyExists", f"The resource '{name}' already exists")
        metadata = {item["key"]: item["value"] for item in body["metadata"]["items"]}
        require(
            all(len(value.encode()) <= 256 * 1024 for value in metadata.values()), "Metadata is too large"
        )
        boot_disk = last(body["disks"][0]["initializeParams"]["diskType"])
        require("MRDMA" not in NICS.get(shape, []) or boot_disk == "hyperdisk-balanced", "Wrong disk type")
        is_in_fabric = self.networks.is_fabric(shape, body["networkInterfaces"])
        if self.world.takes("failing_operations"):
            return failing(Failure("INTERNAL_ERROR"))
        try:
            if "insert" in self.failures:
                raise self.failures.pop("insert")
            billing, user_data = self.reservations.billing(body), metadata.get("user-data", "")
            made = self.world.create(labels, user_data, billing, is_in_fabric, body=body, is_staging=True)
        except (Failure, Full) as failure:
            return failing(failure)
        self.world.parts[f"disks/{name}"] = body["disks"][0]
        return lambda: made.own.update(is_staging=False)

    def act(self, verb, one, call):
        if verb in self.failures:
            return failing(self.failures.pop(verb))
        verbs = {"reportHostAsFaulty": self._report, "performMaintenance": self._maintain}
        return (verbs.get(verb) or getattr(self, f"_{verb}"))(one, call)

    def _is_being_reported(self, one):
        return any(
            (operation["operationType"], operation["status"]) == ("reportHostAsFaulty", "RUNNING")
            for operation in self.operations.about(str(one.number))
        )

    def _delete(self, one, _):
        def effect():
            self.world.delete(one)
            if one.own["body"]["disks"][0].get("autoDelete"):
                del self.world.parts[f"disks/{one.own['body']['name']}"]

        return effect

    def _reset(self, one, _):
        require(one.state == "running", "The instance is not running")
        return lambda: self.world.reboot(one)

    def _stop(self, one, call):
        require(len(one.own["body"]["disks"]) == 1 or "discardLocalSsd" in call.query, "It has local SSDs")
        require(one.state != "repairing", "The instance is being repaired")
        return lambda: self.world.stop(one)

    def _start(self, one, _):
        require(one.state != "repairing", "The instance is being repaired")
        return lambda: one.state == "running" or self.world.start(one)

    def _report(self, one, call):
        require(call.body["disruptionSchedule"] == "IMMEDIATE", "Invalid schedule")
        require(
            {reason["behavior"] for reason in call.body["faultReasons"]} <= _BEHAVIOURS, "Invalid behavior"
        )
        require(one.state == "running", "INSTANCE_SHOULD_BE_RUNNING")
        is_bound = one.own["body"]["scheduling"].get("provisioningModel") == "RESERVATION_BOUND"
        require(is_bound, "INSTANCES_WITHOUT_RESERVATION_NOT_SUPPORTED")
        if self._is_being_reported(one):
            return failing(Failure("FAILED_WITH_UNEXPECTED_STATUS"))

        def effect():
            if one.state == "gone":
                raise Failure("INTERNAL_ERROR")
            one.own["reasons"] = call.body["faultReasons"]
            self.world.report(one)
            self._repair(one)

        return effect

    def _maintain(self, one, _):
        require(one.maintenance_ms and self.can_reschedule, "No maintenance can be started")
        return lambda: one.own.update(maintenance="ONGOING") if self.is_repair_slow else self._repair(one)

    def _repair(self, one):
        if not one.own["body"]["scheduling"].get("automaticRestart", True):
            one.state = "stopped"
        elif self.is_repair_slow or self.world.is_short_of_hosts:
            one.state = "repairing"
        else:
            self.world.start(one)
