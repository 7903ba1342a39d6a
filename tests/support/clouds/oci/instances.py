"""Instances, which pass through a state for as long as nobody has looked at them."""

import base64
import json
import re
from datetime import UTC

from gpupool.domain.instants import to_datetime
from tests.support.clouds.oci.capacity import RESERVATION
from tests.support.clouds.oci.wire import COMPARTMENT, DOMAIN, Refusal, ocid, require, unseen
from tests.support.clouds.world import START_MS, Full

_STATES = {"running": "RUNNING", "stopped": "STOPPED", "gone": "TERMINATED"}
_DEFAULT_TAGS = {"Oracle-Tags": {"CreatedBy": "ana"}}


def instant(at_ms):
    return to_datetime(at_ms, UTC).isoformat().replace("+00:00", "Z")


class Instances:
    def __init__(self, world, capacity):
        self.world, self.capacity, self.by_token = world, capacity, {}
        self.namespaces = {"Oracle-Tags", "gpupool", "ComputeInstanceHostActions"}
        self.failure = "The instance could not be provisioned."
        self.other_events = []

    def at(self, id):
        number = id.rpartition(".")[2]
        if not number.isdigit() or int(number) not in self.world.instances:
            raise unseen()
        return self.world.instances[int(number)]

    def shown(self, one):
        body = one.own["body"]
        return {
            **{key: body[key] for key in ("availabilityDomain", "compartmentId", "displayName", "shape")},
            "id": ocid("instance", one.number),
            "lifecycleState": one.own["passing"] or _STATES[one.state],
            "capacityReservationId": RESERVATION if one.billing == "reserved" else None,
            "freeformTags": one.tags,
            "definedTags": one.own["defined"],
            "timeCreated": instant(START_MS + one.number * 1000),
        }

    def look(self, one):
        shown, passing = self.shown(one), one.own["passing"]
        one.own["passing"] = "TERMINATING" if passing == "PROVISIONING" and one.own["fails"] else None
        if passing == "TERMINATING":
            self._end(one)
        return shown

    def launch(self, body, token):
        if token in self.by_token:
            one = self.by_token[token]
            if one.state == "gone" or one.own["body"] != body:
                raise Refusal(409, "InvalidatedRetryToken", "The token was used for something else")
            return one
        tags, defined = body.get("freeformTags", {}), _DEFAULT_TAGS | body.get("definedTags", {})
        require(len(tags) <= 10 and all(re.fullmatch(r"[^. ]{1,100}", key) for key in tags), "Invalid tags")
        require(set(defined) <= self.namespaces, "Invalid tags: no such namespace")
        require(len(json.dumps(body["metadata"])) <= 32_000, "Metadata is too large")
        require((body["availabilityDomain"], body["compartmentId"]) == (DOMAIN, COMPARTMENT), "No such place")
        require(("shapeConfig" in body) == body["shape"].endswith(".Flex"), "Invalid shapeConfig")
        user_data = base64.b64decode(body["metadata"]["user_data"], validate=True).decode()
        billing, is_in_fabric = self.capacity.billing(body), self.capacity.is_in_fabric(body)
        own = {"body": body, "defined": defined, "passing": "PROVISIONING", "version": 1, "keeps": []}
        try:
            one = self.world.create(tags, user_data, billing, is_in_fabric, **own)
        except Full:
            raise Refusal(500, "InternalError", "Out of host capacity.") from None
        one.own["fails"] = self.world.takes("failing_operations")
        self.world.parts[f"boot volume {one.number}"] = body["sourceDetails"]
        if token:
            self.by_token[token] = one
        return one

    def update(self, one, body, etag):
        if etag not in (None, str(one.own["version"])):
            raise Refusal(412, "NoEtagMatch", "It has changed")
        require(set(body["definedTags"]) <= self.namespaces, "Invalid tags: no such namespace")
        one.own.update(defined=body["definedTags"], version=one.own["version"] + 1)
        self.world.changes += 1

    def act(self, one, action):
        if action == "START" and one.state == "stopped":
            self.world.start(one)
        elif action == "RESET" and one.state == "running":
            self.world.reboot(one)
        elif action != "SOFTRESET":  # The guest hangs.
            raise Refusal(409, "IncorrectState", f"{action} is not possible now")

    def terminate(self, one, query):
        if one.own["passing"] or one.state == "gone":
            raise Refusal(409, "IncorrectState", "The instance is being modified")
        one.own["passing"] = "TERMINATING"
        if query.get("preserveBootVolume", "false").lower() == "true":
            one.own["keeps"].append("boot")
        if query.get("preserveDataVolumesCreatedAtLaunch", "true").lower() == "true":
            one.own["keeps"].append("data")

    def _end(self, one):
        if one.own["defined"].get("ComputeInstanceHostActions") == {
            "CustomerReportedHostStatus": "unhealthy"
        }:
            self.world.report(one)
        self.world.delete(one)
        for volume in {"boot", "data"} - set(one.own["keeps"]):
            self.world.parts.pop(f"{volume} volume {one.number}", None)

    def vnics(self):
        return [
            {
                "id": ocid("vnic", one.number),
                "instanceId": ocid("instance", one.number),
                "isPrimary": True,
                "privateIp": one.address,
                "publicIp": f"203.0.113.{one.number}"
                if one.own["body"]["createVnicDetails"].get("assignPublicIp", True)
                else None,
            }
            for one in self.world.live
            if one.own["passing"] != "PROVISIONING"
        ]

    def events(self):
        return self.other_events + [
            {
                "instanceId": ocid("instance", one.number),
                "lifecycleState": "SCHEDULED" if one.state != "gone" else "CANCELED",
                "instanceAction": "STOP",
                "maintenanceReason": "HARDWARE_REPLACEMENT",
                "timeWindowStart": instant(one.maintenance_ms),
                "timeHardDueDate": instant(one.maintenance_ms + 3_600_000),
            }
            for one in self.world.instances.values()
            if one.maintenance_ms
        ]
