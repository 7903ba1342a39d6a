"""The stand-in's instances."""

# ruff: noqa: N802

import base64
import threading

from tests.support.clouds.aws import launch_rules
from tests.support.clouds.aws.account import RESERVATION, Account, listing
from tests.support.clouds.aws.query_server import Refusal, require
from tests.support.clouds.json_server import HangUp
from tests.support.clouds.world import START_MS, Full, Throttled

REFUSED_KEY = "refused"


def id_of(instance):
    return f"i-{instance.number:017x}"


class Ec2(Account):
    def __init__(self, world):
        super().__init__(world)
        self.lag = 1
        """For so many looks a new instance is unlisted, then `pending`, and an old one `shutting-down`."""
        self.failure = "Server.InternalError"
        """Why one of `world.failing_operations` fails."""
        self.ignores_targets = False
        self.refusals = {}
        """By action."""
        self.actions = []
        self._token_locks = {}

    def answer(self, key, action, request):
        self.actions.append(action)
        if key in (None, REFUSED_KEY):
            raise Refusal("AuthFailure", status=401)
        if action in self.refusals:
            raise self.refusals[action]
        try:
            self.world.admit()
            return getattr(self, action)(request)
        except Throttled:
            raise Refusal("RequestLimitExceeded", status=503) from None
        except Full:
            if self.world.is_short_of_hosts:
                raise Refusal("InsufficientInstanceCapacity", status=500) from None
            raise Refusal("ReservationCapacityExceeded") from None

    def RunInstances(self, request):
        token = request["ClientToken"]
        with self._token_locks.setdefault(token, threading.Lock()):
            earlier = [one for one in self._all() if one.own["request"]["ClientToken"] == token]
            made = earlier[0] if earlier else self._create(request)
        require(made.own["request"] == request, "IdempotentParameterMismatch")
        if self.world.takes("lost_replies"):
            raise HangUp
        return {"Instances": [{"InstanceId": id_of(made), "State": {"Name": "pending"}}]}

    def DescribeInstances(self, request):
        def fields(one):
            return {"client-token": [one["ClientToken"]], "instance-state-name": [one["State"]["Name"]]}

        ids, wanted = (
            request.get("InstanceIds"),
            {one["Name"]: one["Values"] for one in request.get("Filters", [])},
        )
        looked_at = [self._find(id) for id in ids] if ids else self._all()
        if tokens := wanted.get("client-token"):
            looked_at = [one for one in looked_at if one.own["request"]["ClientToken"] in tokens]
        records = [self._record(one, state) for one in looked_at if (state := self._look(one)) != "unlisted"]
        require(records or not ids, "InvalidInstanceID.NotFound")
        reply = listing("Reservations", request, records, fields, "InstanceIds")
        return reply | {"Reservations": [{"Instances": [one]} for one in reply["Reservations"]]}

    def DescribeInstanceTopology(self, request):
        require(len(request["InstanceIds"]) <= 100, "InvalidParameterValue")
        records = [
            {"InstanceId": id_of(one), "NetworkNodes": ["nn-1", "nn-2", f"nn-leaf{one.number // 2}"]}
            for one in map(self._find, request["InstanceIds"])
            if one.state == "running" and one.billing != "controller"
        ]
        return listing("Instances", request, records, None, "InstanceIds")

    def DescribeInstanceStatus(self, request):
        def fields(one):
            return {"event.code": [event["Code"] for event in one["Events"]]}

        records = []
        for one in self.world.live:
            events = list(one.own.get("events", []))
            if one.maintenance_ms is not None:
                due = {"Code": "instance-retirement", "NotBefore": one.maintenance_ms}
                events.append(due | {"Description": "The hardware is degraded"})
            if one.state == "running" or request.get("IncludeAllInstances"):
                records.append({"InstanceId": id_of(one), "Events": events})
        assert "InstanceIds" not in request
        return listing("InstanceStatuses", request, records, fields)

    def RebootInstances(self, request):
        for one in map(self._find, request["InstanceIds"]):
            require(one.state != "stopped", "IncorrectState")
            if one.state != "gone":
                self.world.reboot(one)

    def StartInstances(self, request):
        for one in map(self._find, request["InstanceIds"]):
            require(one.state != "gone", "IncorrectInstanceState")
            if one.state == "stopped":
                self.world.start(one)
                one.own["coming"] = ["stopped"] * self.lag + ["pending"] * self.lag

    def ReportInstanceStatus(self, request):
        for one in map(self._find, request["Instances"]):
            require(one.state == "running" and not one.own.get("is_ending"), "IncorrectInstanceState")
            if request["Status"] == "impaired":
                self.world.report(one)

    def TerminateInstances(self, request):
        for one in map(self._find, request["InstanceIds"]):
            if one.state != "gone" and not one.own.get("is_ending"):
                one.own |= {
                    "is_ending": True,
                    "coming": ["shutting-down"] * self.lag,
                    "terminated_by": request,
                }
                if not self.lag:
                    self._look(one)

    def _create(self, request):
        launch_rules.check(request, self.groups)
        billing = launch_rules.billing(request, self.reservation())
        tagged = [one for one in request.get("TagSpecifications", []) if one["ResourceType"] == "instance"]
        made = self.world.create(
            {tag["Key"]: tag["Value"] for one in tagged for tag in one["Tags"]},
            base64.b64decode(request.get("UserData", "")).decode(),
            "on-demand" if billing == "reserved" and self.ignores_targets else billing,
            launch_rules.is_in_fabric(request, self.self_rules),
            request=request,
            coming=["unlisted"] * self.lag + ["pending"] * self.lag,
        )
        self.world.parts |= {f"{id_of(made)} {name}": name for name in launch_rules.parts(request)}
        if self.world.takes("failing_operations"):
            made.own["reason"] = {"Code": self.failure, "Message": f"{self.failure}: it ended in its launch"}
            self._end(made)
        return made

    def _end(self, instance):
        self.world.delete(instance)
        for name, goes in launch_rules.parts(instance.own["request"]).items():
            if goes:
                self.world.parts.pop(f"{id_of(instance)} {name}", None)

    def _look(self, instance):
        try:
            return instance.own["coming"].pop(0)
        except IndexError:
            if instance.own.pop("is_ending", False):
                self._end(instance)
            return "terminated" if instance.state == "gone" else instance.state

    def _record(self, instance, state):
        request, is_up = instance.own["request"], state in ("running", "shutting-down")
        cards = request["NetworkInterfaces"]
        return {
            "InstanceId": id_of(instance),
            "InstanceType": request["InstanceType"],
            "ClientToken": request["ClientToken"],
            "LaunchTime": START_MS,
            "State": {"Name": state},
            "StateReason": instance.own.get("reason"),
            "Tags": [{"Key": key, "Value": value} for key, value in instance.tags.items()],
            "PrivateIpAddress": instance.address if state != "terminated" else None,
            "PublicIpAddress": instance.address
            if is_up and cards[0].get("AssociatePublicIpAddress")
            else None,
            "CapacityReservationId": RESERVATION if is_up and instance.billing == "reserved" else None,
            "NetworkInterfaces": [
                {"InterfaceType": card.get("InterfaceType", "interface")} for card in cards
            ],
        }

    def _all(self):
        return list(self.world.instances.values())

    def _find(self, id):
        found = [one for one in self._all() if id_of(one) == id]
        require(found, "InvalidInstanceID.NotFound", f"no such instance: {id}")
        return found[0]
