"""A cluster's machines on EC2."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import boto3

from gpupool.domain.errors import Conflict, Forbidden, InvalidInput, PoolError, Unauthenticated
from gpupool.domain.specs.clouds.aws import Aws
from gpupool.providers.aws import request
from gpupool.providers.aws.ec2 import CLIENT_CONFIG, SIGN_IN, Ec2, Record, tags_of, translated
from gpupool.providers.aws.instances import Instances, state_of
from gpupool.providers.aws.network import Network
from gpupool.providers.aws.reservations import Reservations, hindrance
from gpupool.providers.cloud import (
    CLUSTER_TAG,
    Cloud,
    Complaint,
    Launch,
    Machine,
    Maintenance,
    NoCapacity,
    Reservation,
)
from gpupool.providers.patience import Patience

_REPORT_S = 60.0


def connect(settings: Aws, cluster: str) -> Cloud:
    with translated("the search for credentials"):
        session = boto3.Session(region_name=settings.region)
        client = session.client("ec2", config=CLIENT_CONFIG) if session.get_credentials() else None
    if client is None:
        raise Unauthenticated(f"There are no AWS credentials. {SIGN_IN}")
    return AwsCloud(client, settings, cluster, Patience())


class AwsCloud:
    def __init__(self, client: Any, settings: Aws, cluster: str, patience: Patience) -> None:
        self._ec2, self._settings, self._cluster, self._patience = Ec2(client), settings, cluster, patience
        self._reservations = Reservations(self._ec2, settings.region)
        self._network = Network(self._ec2, settings, cluster, patience)
        self._instances = Instances(self._ec2, cluster)

    def check(self) -> None:
        self._network.check()
        self._reservations.shape(self._settings.controller_shape)
        for id in filter(None, (self._settings.image, self._settings.controller_image)):
            self._image(id)

    def reservations(self) -> list[Reservation]:
        return self._reservations.with_gpus()

    def reservation(self, id: str) -> Reservation:
        return self._reservations.read(self._reservations.record(id))

    def prepare(self, reservation: Reservation) -> None:
        self._check_fit(reservation)
        self._network.make_group()

    def shared_parts(self, reservation: Reservation) -> list[str]:
        self._check_fit(reservation)
        return [f"security group {self._network.group_name}, open only among the cluster's machines"]

    def fabric_commands(self, reservation: Reservation, ordinal: int) -> list[str]:
        return []

    def launch(self, launch: Launch) -> Machine:
        if self._instances.by_token(launch.key) is None:
            # A mismatch means that an earlier try, with other user data, has launched it.
            self._ec2.call("run_instances", ["IdempotentParameterMismatch"], **self._request(launch))

        def settled() -> Record | None:
            found = self._instances.by_token(launch.key)
            return None if state_of(found) == "pending" else found

        made = self._patience.until(f"The launch of {launch.node}", settled)
        if state_of(made) in ("shutting-down", "terminated"):
            raise _failure(f"The launch of {launch.node}", made)
        (machine,) = self._instances.as_machines([made])
        is_outside = machine.state == "running" and machine.reservation != launch.reservation.id
        if launch.kind == "reserved" and is_outside:
            self._terminate(machine.id)
            raise PoolError(
                f"{launch.node} ran outside reservation '{launch.reservation.id}', and has been terminated. "
                "Check that the reservation is active, and for the image's platform."
            )
        return machine

    def machines(self) -> list[Machine]:
        return self._instances.as_machines(self._instances.of_cluster())

    def machine(self, id: str) -> Machine | None:
        found = self._instances.by_id(id)
        return self._instances.as_machines([found])[0] if found and state_of(found) != "terminated" else None

    def reboot(self, id: str) -> None:
        if state_of(self._instances.by_id(id)) == "stopped":
            with suppress(NoCapacity):
                self.start(id)
        else:
            self._ec2.call("reboot_instances", InstanceIds=[id])

    def withdraw(self, id: str, complaint: Complaint) -> str:
        state = self._state_of_own(id)
        reported = self._report(id, complaint) if state == "running" else f"{id} was {state}, so not reported"
        if state != "terminated":
            self._terminate(id, Force=True, SkipOsShutdown=True)
        return f"{reported}; it is terminated"

    def start(self, id: str) -> None:
        self._ec2.call("start_instances", InstanceIds=[id])
        before = ["stopped"]

        def settled() -> Record | None:
            found = self._instances.by_id(id)
            # EC2 may still show the old state, so `stopped` is a failure only after `pending`.
            if state_of(found) == "pending":
                before[:] = ["pending"]
            return None if state_of(found) in before else found or {}

        found = self._patience.until(f"The start of {id}", settled)
        if state_of(found) != "running":
            raise _failure(f"The start of {id}", found)

    def maintenance(self, ids: Sequence[str]) -> list[Maintenance]:
        return self._instances.events(ids) if ids else []

    def maintain(self, id: str) -> str:
        self.delete(id)
        return f"{id} is terminated, ahead of its scheduled event"

    def delete(self, id: str) -> None:
        if self._state_of_own(id) != "terminated":
            self._terminate(id, Force=True)

    def clean_up(self) -> list[str]:
        if left := [one["InstanceId"] for one in self._instances.of_cluster()]:
            raise Conflict(f"The cluster still has machines, such as {left[0]}. Delete them first.")
        return self._network.remove_group()

    def head_environment(self) -> Mapping[str, str]:
        return {}

    def _image(self, id: str) -> Record:
        found = self._ec2.every("describe_images", "Images", ImageIds=[id])
        if not found:
            raise InvalidInput(
                f"This account can use no image '{id}' in {self._settings.region}. Name another."
            )
        return found[0]

    def _check_fit(self, reservation: Reservation) -> None:
        self._network.check_zone(reservation)
        wanted = self._reservations.record(reservation.id)["InstancePlatform"]
        if (platform := self._image(self._settings.image).get("PlatformDetails", wanted)) != wanted:
            raise InvalidInput(
                f"{self._settings.image} is {platform}. Name an image of {wanted}, "
                f"which reservation '{reservation.id}' is for.",
                ("aws", "image"),
            )

    def _request(self, launch: Launch) -> Record:
        settings, group = self._settings, self._network.group()
        if group is None:
            raise Conflict(f"Security group {self._network.group_name} is gone. Run `cluster create` again.")
        if launch.kind == "controller":
            image, own = settings.controller_image or settings.image, request.for_controller(settings, group)
        else:
            record = self._reservations.record(launch.reservation.id)
            if launch.kind == "reserved" and (why := hindrance(record)):
                raise NoCapacity(f"Nothing can be launched into '{launch.reservation.id}': {why}")
            shape = self._reservations.shape(record["InstanceType"])
            image, own = settings.image, request.for_gpu_node(settings, group, launch, record, shape)
        return request.for_any_machine(settings, self._cluster, launch, self._image(image)) | own

    def _state_of_own(self, id: str) -> str:
        found = self._instances.by_id(id)
        if found and state_of(found) != "terminated" and tags_of(found).get(CLUSTER_TAG) != self._cluster:
            raise Forbidden(
                f"gpupool did not make {id} for cluster '{self._cluster}'. Terminate it yourself."
            )
        return state_of(found)

    def _report(self, id: str, complaint: Complaint) -> str:
        said = " ".join([complaint.rule, complaint.why, *complaint.gpu_uuids]).strip()
        report = {
            "Instances": [id],
            "Status": "impaired",
            "ReasonCodes": ["other"],
            "Description": said[:255],
        }
        briefly = replace(self._patience, timeout_s=min(self._patience.timeout_s, _REPORT_S))
        try:
            briefly.until("The report", lambda: self._ec2.call("report_instance_status", (), **report))
        except PoolError as error:
            return f"{id} could not be reported ({error.message})"
        return f"{id} was reported to AWS as impaired"

    def _terminate(self, id: str, **how: bool) -> None:
        """Its slot is taken until it has ended."""
        self._ec2.call("terminate_instances", ["InvalidInstanceID.NotFound"], InstanceIds=[id], **how)
        self._patience.until(
            f"The termination of {id}", lambda: state_of(self._instances.by_id(id)) == "terminated" or None
        )


def _failure(what: str, record: Record) -> PoolError:
    reason = record.get("StateReason", {})
    kind = NoCapacity if reason.get("Code") == "Server.InsufficientInstanceCapacity" else PoolError
    return kind(f"{what} failed: {reason.get('Message', f'the instance is {state_of(record)}')}")
