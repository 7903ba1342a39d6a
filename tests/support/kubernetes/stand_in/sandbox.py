"""The namespaces of pods and containers. The stand-in has one thread, which steps in and out of them."""

import contextlib
import ipaddress
import itertools
import os
import socket
import subprocess
from pathlib import Path

from tests.support.kubernetes import site
from tests.support.slurm.keeper import (
    CLONE_NEWNET,
    CLONE_NEWNS,
    CLONE_NEWUTS,
    kill_all,
    members,
    system_call,
)

_FLAGS = {"net": CLONE_NEWNET, "uts": CLONE_NEWUTS, "mnt": CLONE_NEWNS}
_READ_ONLY, _REMOUNT, _BIND, _MOVE, _RECURSIVE, _PRIVATE = 0x1, 0x20, 0x1000, 0x2000, 0x4000, 0x40000
_numbers = itertools.cycle(range(256, 65000))


def next_address():
    return str(ipaddress.ip_network(site.STAND_IN_PODS)[next(_numbers)])


class Namespace:
    def __init__(self, kind):
        self._kind = kind
        with self._returning():
            system_call("unshare", _FLAGS[kind])
            self.descriptor = os.open(f"/proc/self/ns/{kind}", os.O_RDONLY)
            if kind == "mnt":
                _mount("none", "/", _RECURSIVE | _PRIVATE)

    @contextlib.contextmanager
    def entered(self):
        with self._returning():
            system_call("setns", self.descriptor, 0)
            yield

    def kill_members(self):
        """While it is held open, no other namespace can have its number."""
        kill_all(lambda: members(self._kind, os.fstat(self.descriptor).st_ino, but=(os.getpid(),)))

    def close(self):
        os.close(self.descriptor)

    @contextlib.contextmanager
    def _returning(self):
        with open(f"/proc/self/ns/{self._kind}", "rb") as home:
            try:
                yield
            finally:
                system_call("setns", home.fileno(), 0)


def named_host(name):
    namespace = Namespace("uts")
    with namespace.entered():
        socket.sethostname(name)
    return namespace


def bridged_network(address):
    namespace = Namespace("net")
    link = f"pod{ipaddress.ip_address(address).packed.hex()}"
    handle = f"/proc/{os.getpid()}/fd/{namespace.descriptor}"
    _ip(f"link add {link} master {site.BRIDGE} up type veth peer name eth0 netns {handle}")
    with namespace.entered():
        _ip(
            "link set lo up",
            f"address add {address}/16 dev eth0",
            "link set eth0 up",
            f"route add default via {site.ADDRESS}",
        )
    return namespace


class Mounts:
    """Furnishes the mount namespace that the caller is in, and makes no mount point on the host."""

    def __init__(self, staging):
        self._staging = staging
        self._own_devices = set()
        self._volumes = []

    def furnish(self, binds, working_folder):
        """`binds` holds (source, target, is_read_only)."""
        with contextlib.ExitStack() as stack:
            # Opened first, as one mount may hide the source of the next.
            sources = {source: os.open(source, os.O_PATH) for source, _, _ in binds}
            for descriptor in sources.values():
                stack.callback(os.close, descriptor)
            binds = sorted(binds, key=lambda bind: Path(bind[1]).resolve().parts)
            for source, target, _ in binds:
                place = Path(target).resolve()
                handle = f"/proc/self/fd/{sources[source]}"
                self._make(place, os.path.isdir(handle))
                _mount(handle, place, _BIND | _RECURSIVE)
                self._volumes.append(place)
        self._make(Path(working_folder).resolve(), is_folder=True)
        for _, target, is_read_only in binds:
            if is_read_only:
                _mount("none", target, _REMOUNT | _BIND | _READ_ONLY)

    def _make(self, path, is_folder):
        if path.exists():
            return
        parent = next(one for one in path.parents if one.exists())
        is_in_volume = any(parent.is_relative_to(volume) for volume in self._volumes)
        if not is_in_volume and parent.stat().st_dev not in self._own_devices:
            self._shadow(parent)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir() if is_folder else path.touch()

    def _shadow(self, folder):
        """Covers it with a folder in memory that holds the same things."""
        _mount("tmpfs", self._staging, 0, kind=b"tmpfs")
        self._staging.chmod(folder.stat().st_mode)
        self._own_devices.add(self._staging.stat().st_dev)
        for entry in os.scandir(folder):
            twin = self._staging / entry.name
            with contextlib.suppress(FileNotFoundError):
                if entry.is_symlink():
                    twin.symlink_to(os.readlink(entry))
                else:
                    twin.mkdir() if entry.is_dir() else twin.touch()
                    _mount(entry.path, twin, _BIND | _RECURSIVE)
        os.chdir(self._staging)
        _mount(".", folder, _MOVE)
        if folder == Path("/"):
            os.chroot(".")


def _mount(source, target, flags, kind=None):
    system_call("mount", os.fsencode(source), os.fsencode(target), kind, flags, None)


def _ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)
