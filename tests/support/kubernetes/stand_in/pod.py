"""A pod, from its admission to the deletion of its object."""

import asyncio
import contextlib
import math
import shutil
import time

from tests.support.kubernetes.stand_in import sandbox, volumes
from tests.support.kubernetes.stand_in.api import Refused, now
from tests.support.kubernetes.stand_in.container import Container
from tests.support.kubernetes.stand_in.status import status_of

_VOLUME_REFRESH_S = 60


class Pod:
    def __init__(self, api, node, found, folder, runs_commands):
        self.api, self.node, self.object, self.runs_commands = api, node, found, runs_commands
        self.name, self.namespace, self.uid = (found["metadata"][key] for key in ("name", "namespace", "uid"))
        self.path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self.folder = folder / self.uid
        self.host_name = node.name if self.spec.get("hostNetwork") else self.spec.get("hostname", self.name)
        self.host_name = self.host_name[:63]
        self.init_containers = [Container(self, one, True) for one in self.spec.get("initContainers", ())]
        self.containers = [Container(self, one, False) for one in self.spec["containers"]]
        self.all_containers = self.init_containers + self.containers
        self.address, self.namespaces, self.volumes = None, [], {}
        self.started_at, self._began = now(), time.monotonic()
        self.kill_at = math.inf
        self.failure = node.objection_to(self.spec)
        self.was_refused = self.has_ended = self.failure is not None
        self.is_discarded = self._is_gone = False
        self._is_unreported = True
        self._changed = asyncio.Event()

    @property
    def spec(self):
        return self.object["spec"]

    @property
    def is_stopping(self):
        return self.kill_at < math.inf

    @property
    def is_deleted(self):
        return self._is_gone or "deletionTimestamp" in self.object["metadata"]

    @property
    def holds_resources(self):
        return not (self.has_ended or self._is_gone)

    def hear(self, found, is_gone):
        self.object, self._is_gone = found, self._is_gone or is_gone
        if is_gone or "deletionTimestamp" in found["metadata"]:
            self._stop_within(0 if is_gone else found["metadata"]["deletionGracePeriodSeconds"])
        self.wake()

    def discard(self):
        """With no grace at all."""
        self.is_discarded = True
        self._stop_within(0)

    def report(self):
        self._is_unreported = True
        self.wake()

    def wake(self):
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, is_so, deadline=lambda: math.inf):
        """Both are looked at again at each `wake`."""
        while not is_so() and (left_s := deadline() - time.monotonic()) > 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if left_s == math.inf else left_s):
                    await self._changed.wait()

    async def pause(self, duration_s):
        end = time.monotonic() + duration_s
        await self.until(lambda: self.is_stopping, lambda: end)

    async def live(self):
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_reporting())
            if not self.was_refused:
                group.create_task(self._enforce_deadline())
                await self._run(group)
        await self.until(lambda: self.is_deleted)
        if not self._is_gone:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}}
            await self.api.attempt("DELETE", self.path, options)
        await self.until(lambda: self._is_gone)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _stop_within(self, grace_s):
        self.kill_at = min(self.kill_at, time.monotonic() + grace_s)
        self.wake()

    async def _run(self, group):
        while self.runs_commands and not self.is_stopping and not await self._set_up_volumes():
            await self.pause(1)
        if not self.is_stopping:
            self._build_sandbox()
            group.create_task(self._refresh_volumes())
            await self._run_containers()
        for namespace in self.namespaces:
            namespace.close()
        if self.is_stopping:
            for container in self.all_containers:
                container.give_up()
        self.has_ended = True
        self.report()

    async def _run_containers(self):
        for container in self.init_containers:
            await container.live()
            if container.exit_code != 0:
                return
        await asyncio.gather(*(container.live() for container in self.containers))

    def _build_sandbox(self):
        on_host = self.spec.get("hostNetwork")
        self.address = self.node.address if on_host else sandbox.next_address()
        if self.runs_commands:
            (self.folder / "staging").mkdir(parents=True)
            (self.folder / "hosts").write_text(f"127.0.0.1\tlocalhost\n{self.address}\t{self.host_name}\n")
            self.namespaces = [sandbox.named_host(self.host_name)]
            self.namespaces += [] if on_host else [sandbox.bridged_network(self.address)]

    async def _set_up_volumes(self):
        for volume in self.spec.get("volumes", ()):
            try:
                self.volumes[volume["name"]] = await volumes.set_up(self, volume)
            except (Refused, OSError) as error:
                await self._warn_of_mount(f'MountVolume.SetUp failed for volume "{volume["name"]}" : {error}')
                return False
        return True

    async def _refresh_volumes(self):
        """A kubelet does so every minute or so, and when the pod's labels or annotations change."""

        def marks():
            return [self.object["metadata"].get(kind) for kind in ("labels", "annotations")]

        while self.runs_commands and not self.has_ended:
            seen, due = marks(), time.monotonic() + _VOLUME_REFRESH_S
            await self.until(lambda seen=seen: self.has_ended or marks() != seen, lambda due=due: due)
            if not self.has_ended:
                await self._set_up_volumes()

    async def _warn_of_mount(self, message):
        pod = {"kind": "Pod", "namespace": self.namespace, "name": self.name, "uid": self.uid}
        event = {"metadata": {"name": f"{self.uid}.mount"}, "involvedObject": pod, "lastTimestamp": now()}
        event |= {"type": "Warning", "reason": "FailedMount", "message": message}
        with contextlib.suppress(Refused):
            await self.api.call("POST", f"/api/v1/namespaces/{self.namespace}/events", event)

    async def _enforce_deadline(self):
        await self.until(
            lambda: self.has_ended, lambda: self._began + self.spec.get("activeDeadlineSeconds", math.inf)
        )
        if not self.has_ended:
            self.failure = "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
            self._stop_within(self.spec["terminationGracePeriodSeconds"])

    async def _keep_reporting(self):
        status, is_final = {}, False
        while not is_final:
            await self.until(lambda: self._is_unreported)
            await self.node.connected.wait()
            self._is_unreported, is_final, status = False, self.has_ended, status_of(self, status)
            if not self._is_gone:
                patch = {"metadata": {"uid": self.uid}, "status": status}
                await self.api.attempt("PATCH", f"{self.path}/status", patch)
