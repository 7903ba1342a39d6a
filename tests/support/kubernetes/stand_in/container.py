"""A container of a pod: waiting, running, stopping and starting again."""

import asyncio
import contextlib
import secrets
import signal
import time

from tests.support.kubernetes import site
from tests.support.kubernetes.stand_in import probes
from tests.support.kubernetes.stand_in.api import Refused, now
from tests.support.kubernetes.stand_in.environment import variables_of
from tests.support.kubernetes.stand_in.logs import Log
from tests.support.kubernetes.stand_in.process import NoProcess, Process, security_of

_LEAST_GRACE_S = 2
_NEVER_RAN = {
    "exitCode": 137,
    "reason": "ContainerStatusUnknown",
    "message": "The container could not be located when the pod was terminated",
}


class Container:
    def __init__(self, pod, spec, is_init):
        self.pod, self.spec, self.name, self._is_init = pod, spec, spec["name"], is_init
        reason = "PodInitializing" if pod.spec.get("initContainers") else "ContainerCreating"
        self.state, self.last_state = {"waiting": {"reason": reason}}, {}
        self.log = self.last_log = self.process = self._id = None
        self.is_ready = self._has_started = False
        self._runs = 0

    @property
    def exit_code(self):
        return self.state.get("terminated", {}).get("exitCode")

    @property
    def has_run(self):
        return self._runs > 0

    def status(self):
        return {
            "name": self.name,
            "image": self.spec["image"],
            "imageID": site.IMAGE if self._id else "",
            "containerID": self._id,
            "state": self.state,
            "lastState": self.last_state,
            "restartCount": max(0, self._runs - 1),
            "ready": self.exit_code == 0 if self._is_init else self.is_ready,
            "started": self._has_started,
        }

    async def live(self):
        """Returns when it will not run again."""
        delay_s = 0
        while (variables := await self._prepare()) is not None:
            await self._run(variables)
            policy = self.pod.spec["restartPolicy"]
            is_done = self.exit_code == 0 and (self._is_init or policy == "OnFailure")
            if policy == "Never" or is_done or self.pod.is_stopping:
                return
            before = self.last_state, self.last_log
            self.last_state, self.last_log, self.log = self.state, self.log, None
            if delay_s:
                self._wait("CrashLoopBackOff", f"back-off {delay_s}s restarting failed container={self.name}")
            else:
                self.state = {"waiting": {"reason": "ContainerCreating"}}
            await self.pod.pause(delay_s)
            if self.pod.is_stopping:
                self.state, self.log = self.last_state, self.last_log
                self.last_state, self.last_log = before
                return
            delay_s = min(max(10, 2 * delay_s), 300)

    def give_up(self):
        if "waiting" in self.state:
            self.state = {"terminated": _NEVER_RAN}

    async def _prepare(self):
        """Its variables once it can start, or None if the pod stops first."""
        image = self.spec["image"]
        while not self.pod.is_stopping:
            if image != site.IMAGE:
                await self._fail_to_pull(image)
                continue
            try:
                security = security_of(self.pod, self.spec)
                if security.get("runAsNonRoot") and not security.get("runAsUser"):
                    raise Refused("container has runAsNonRoot and image will run as root")
                return await variables_of(self.pod, self.spec) if self.pod.runs_commands else {}
            except Refused as refusal:
                self._wait("CreateContainerConfigError", str(refusal))
                await self.pod.pause(1)
        return None

    async def _fail_to_pull(self, image):
        if self.spec["imagePullPolicy"] == "Never":
            message = f'Container image "{image}" is not present with pull policy of Never'
            self._wait("ErrImageNeverPull", message)
        else:
            self._wait("ErrImagePull", f'failed to pull and unpack image "{image}": not found')
            await self.pod.pause(1)
            self._wait("ImagePullBackOff", f'Back-off pulling image "{image}"')
        await self.pod.pause(300)

    def _wait(self, reason, message):
        self.state = {"waiting": {"reason": reason, "message": message}}
        self.pod.report()

    async def _run(self, variables):
        self._runs += 1
        self._id = f"containerd://{secrets.token_hex(32)}"
        self.log = Log(self._id)
        try:
            if self.pod.runs_commands:
                self.process = Process(self.pod, self.spec, variables, self.log)
            else:
                self.process = NoProcess(self._is_init)
        except (OSError, ValueError) as error:
            message = f"unable to start container process: {error}"
            self._end(128, "StartError", message, "1970-01-01T00:00:00Z")
            return
        started_at = now()
        self.state = {"running": {"startedAt": started_at}}
        self.pod.report()
        async with asyncio.TaskGroup() as group:
            helpers = [group.create_task(self._probe()), group.create_task(self._stop_with_pod())]
            code = await self.process.wait()
            for helper in helpers:
                helper.cancel()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.log.ended(), 2)
        message = self.process.message()
        if code and not message and self.spec["terminationMessagePolicy"] == "FallbackToLogsOnError":
            message = b"".join(line for _, line in self.log.lines[-80:])[-2048:]
        self._end(code, "Error" if code else "Completed", message.decode(errors="replace"), started_at)

    def _end(self, code, reason, message, started_at):
        ending = {"exitCode": code, "reason": reason, "message": message, "containerID": self._id}
        self.state = {"terminated": ending | {"startedAt": started_at, "finishedAt": now()}}
        self.is_ready = self._has_started = False
        self.pod.report()

    async def _probe(self):
        wanted = self.spec if self.pod.runs_commands else {}
        if probe := wanted.get("startupProbe"):
            async with contextlib.aclosing(probes.verdicts(self, probe)) as verdicts:
                if not await anext(verdicts):
                    await self._stop_for(probe)
        self._has_started, self.is_ready = True, "readinessProbe" not in wanted
        self.pod.report()
        async with asyncio.TaskGroup() as group:
            if probe := wanted.get("readinessProbe"):
                group.create_task(self._follow_readiness(probe))
            if probe := wanted.get("livenessProbe"):
                async for is_alive in probes.verdicts(self, probe):
                    if not is_alive and not self.pod.is_stopping:
                        await self._stop_for(probe)

    async def _follow_readiness(self, probe):
        async for is_ready in probes.verdicts(self, probe):
            if is_ready != self.is_ready:
                self.is_ready = is_ready
                self.pod.report()

    async def _stop_for(self, probe):
        grace_s = probe.get("terminationGracePeriodSeconds", self.pod.spec["terminationGracePeriodSeconds"])
        kill_at = time.monotonic() + grace_s
        await self._stop(lambda: kill_at)

    async def _stop_with_pod(self):
        await self.pod.until(lambda: self.pod.is_stopping)
        await self._stop(lambda: self.pod.kill_at)

    async def _stop(self, kill_at):
        """Never returns: the end of the process cancels it. `kill_at()` may come forward meanwhile."""
        hook = self.spec.get("lifecycle", {}).get("preStop")
        if hook and self.pod.runs_commands and time.monotonic() < kill_at():
            async with asyncio.TaskGroup() as group:
                running = group.create_task(probes.passes(self, hook, None))
                running.add_done_callback(lambda _: self.pod.wake())
                await self.pod.until(running.done, kill_at)
                running.cancel()
        self.process.send(signal.SIGTERM)
        earliest = time.monotonic() + _LEAST_GRACE_S
        await self.pod.until(lambda: self.pod.is_discarded, lambda: max(kill_at(), earliest))
        self.process.send(signal.SIGKILL)
        await asyncio.Future()
