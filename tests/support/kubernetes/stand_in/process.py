"""One run of a container: its command, and all that the command starts, in a mount namespace."""

import asyncio
import contextlib
import os
import pwd
import signal
import subprocess

from tests.support.kubernetes import site
from tests.support.kubernetes.stand_in import sandbox, volumes
from tests.support.kubernetes.stand_in.environment import expand


class Process:
    def __init__(self, pod, spec, variables, log):
        self._pod, self._spec = pod, spec
        self._message_file = pod.folder / f"{spec['name']}.message"
        self._message_file.write_bytes(b"")
        self._message_file.chmod(0o666)
        self._options = _identity(pod, spec) | {"cwd": spec.get("workingDir", "/")}
        homes = {user.pw_uid: user.pw_dir for user in pwd.getpwall()}
        defaults = {
            "PATH": site.PATH,
            "HOSTNAME": pod.host_name,
            "HOME": homes.get(self._options["user"], "/"),
        }
        self._options["env"] = defaults | variables
        command = [expand(word, variables) for word in (*spec.get("command", ()), *spec.get("args", ()))]
        self._mounts = sandbox.Namespace("mnt")
        stdout, stderr = log.pipe(), log.pipe()
        try:
            binds = list(self._binds(variables))
            with self._mounts.entered():
                sandbox.Mounts(pod.folder / "staging").furnish(binds, self._options["cwd"])
            self._main = self._start(command or site.IMAGE_COMMAND, stdout, stderr)
        except (OSError, ValueError):
            self._mounts.close()
            raise
        finally:
            os.close(stdout)
            os.close(stderr)

    async def wait(self):
        """The exit code. Nothing of the container outlives it."""
        try:
            return await _exit_code(self._main)
        finally:
            self._mounts.kill_members()
            self._mounts.close()

    def send(self, number):
        self._main.send_signal(number)

    async def execute(self, command):
        if self._main.returncode is not None:
            return 1
        return await _exit_code(self._start(command, subprocess.DEVNULL, subprocess.DEVNULL))

    def message(self):
        return self._message_file.read_bytes()[-4096:]

    def _start(self, command, stdout, stderr):
        with contextlib.ExitStack() as stack:
            for namespace in (*self._pod.namespaces, self._mounts):
                stack.enter_context(namespace.entered())
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            return subprocess.Popen(command, start_new_session=True, **streams, **self._options)

    def _binds(self, variables):
        yield self._message_file, self._spec["terminationMessagePath"], False
        yield self._pod.folder / "hosts", "/etc/hosts", False
        declared = {volume["name"]: volume for volume in self._pod.spec.get("volumes", ())}
        for mount in self._spec.get("volumeMounts", ()):
            volume, whole = declared[mount["name"]], self._pod.volumes[mount["name"]]
            source = whole / (mount.get("subPath") or expand(mount.get("subPathExpr", ""), variables))
            if not source.exists():
                source.mkdir(parents=True)
                source.chmod(whole.stat().st_mode)
            is_read_only = mount.get("readOnly") or volume.get("persistentVolumeClaim", {}).get("readOnly")
            yield source, mount["mountPath"], is_read_only or bool(volume.keys() & volumes.WRITTEN_KINDS)


class NoProcess:
    """Runs until it gets a signal. That of an init container is done at once."""

    def __init__(self, is_init):
        self._ended = asyncio.Event()
        if is_init:
            self._ended.set()

    async def wait(self):
        await self._ended.wait()
        return 0

    def send(self, number):
        self._ended.set()

    def message(self):
        return b""


def security_of(pod, spec):
    return pod.spec.get("securityContext", {}) | spec.get("securityContext", {})


def _identity(pod, spec):
    security = security_of(pod, spec)
    group = security.get("runAsGroup", 0)
    groups = {group, security.get("fsGroup", group), *security.get("supplementalGroups", ())}
    return {"user": security.get("runAsUser", 0), "group": group, "extra_groups": sorted(groups)}


async def _exit_code(process):
    """Kills the process if the wait is cancelled."""
    if process.returncode is None:
        loop, ended, handle = asyncio.get_running_loop(), asyncio.Event(), os.pidfd_open(process.pid)
        loop.add_reader(handle, ended.set)
        try:
            await ended.wait()
        finally:
            loop.remove_reader(handle)
            os.close(handle)
            process.send_signal(signal.SIGKILL)
    code = process.wait()
    return 128 - code if code < 0 else code
