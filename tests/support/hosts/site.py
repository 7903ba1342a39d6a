"""Debian 12 hosts with real systemd, sshd and cloud-init, on a network with no way out. It takes root.

    with Site() as site:
        head, worker = site.boot("head"), site.boot("w1", gpus=2)
        site.run(["ssh", "-i", site.key, f"-oUserKnownHostsFile={site.known_hosts}", head.address, "id"])
        worker.run("apt-get update && apt-get install -y --no-install-recommends slurmd")
        worker.log_kernel(XID_79)

These are stand-ins: the GPUs (the NVML stub, and device files with no driver), the kernel log, and NFS (bind
mounts, of `site.shared` for 10.77.0.1:/export). The hosts share this machine's kernel, CPUs and memory.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import asyncssh

from tests.support.fetching import CACHE
from tests.support.hosts import cgroups, disk, image, mirrors
from tests.support.hosts.host import Host
from tests.support.needs import missing
from tests.support.slurm.keeper import READY, system_call

HUB = "10.77.0.1"
EXPORT = f"{HUB}:/export"

_ADDRESSES = [f"10.77.0.{number}" for number in range(2, 255)]
_BRIDGE = "hub"


class Site:
    def __init__(self, baked=False):
        """`baked` hosts have a worker's packages already, with no configuration and no munge key."""
        self._layers = image.layers(baked)
        self._mirrors = {image.DEBS: mirrors.debs(), image.WHEELS: mirrors.wheels()}
        self.hosts = {}
        """By address."""
        self._host_keys, self._lock = {}, threading.Lock()
        # From .10, and one that was given up comes last.
        self._free = _ADDRESSES[8:]

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="gpupool-site-")).resolve()
        self.subtrees = [one.child(self.folder.name) for one in cgroups.own()]
        self.key, self.known_hosts, self.shared = (
            self.folder / name for name in ("key", "known_hosts", "shared")
        )
        arguments = [str(os.getpid()), self.folder, *(one.folder for one in self.subtrees)]
        # A session of its own, so that it outlives a signal to our process group.
        self._keeper = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.keeper", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            cwd=CACHE.parent,
            start_new_session=True,
        )
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            if self._keeper.stdout.readline().strip() != READY:
                missing("needs private mount and network namespaces")
            self._furnish()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        try:
            for host in list(self.hosts.values()):
                host.power_off()
        finally:
            self._keeper.terminate()
            self._keeper.communicate()
            shutil.rmtree(self.folder, ignore_errors=True)

    def boot(self, name, gpus=0, user_data=None, address=None, wait=True):
        """With `user_data`, text or bytes, cloud-init alone decides who may log in."""
        with self._lock:
            address = address or self._free[0]
            if address not in _ADDRESSES or address in self.hosts:
                raise ValueError(f"{address} is not a free address from {_ADDRESSES[0]} to {_ADDRESSES[-1]}")
            self._free = [one for one in self._free if one != address]
            host = self.hosts[address] = Host(self, name, address, gpus)
            library = self.folder / "libnvidia-ml.so.1"
            if gpus and not library.exists():
                disk.compile_driver(library)
        host.make_disk(self._layers)
        disk.furnish(host.root, name)
        if user_data is None:
            disk.admit(host.root, self.public_key)
        else:
            disk.seed(host.root, name, user_data)
        if gpus:
            host.driver = disk.Driver(host.root, library, gpus)
        host.power_on(wait)
        return host

    def run(self, argv, env=None, input="", timeout=300, **options):
        """A command of this machine, on the hub. `env` is added to ours. The exit status is not checked."""
        command, env = [*self.prefix("net"), *argv], os.environ | (env or {})
        return subprocess.run(
            command, env=env, input=input, timeout=timeout, capture_output=True, text=True, **options
        )

    def popen(self, argv, env=None, **options):
        """It is killed when the site closes."""
        return subprocess.Popen([*self.prefix("net"), *argv], env=os.environ | (env or {}), **options)

    @contextlib.contextmanager
    def inside(self):
        """Moves the calling thread to the hub. Threads, sockets and processes that it makes stay there."""
        with open("/proc/thread-self/ns/net", "rb") as here, open(self._namespace("net"), "rb") as hub:
            system_call("setns", hub.fileno(), 0)
            try:
                yield
            finally:
                system_call("setns", here.fileno(), 0)

    # The rest is for `Host`.

    def prefix(self, *kinds):
        flags = {"mnt": "--mount", "net": "--net"}
        program = shutil.which("nsenter", path=image.PATH)
        return [program, *(f"{flags[kind]}={self._namespace(kind)}" for kind in kinds), "--"]

    def outside(self, path):
        """A way to what is mounted only in the site."""
        return Path(f"/proc/{self._keeper.pid}/root{path}")

    def arrange(self, script):
        command = [*self.prefix("mnt", "net"), "sh", "-ec", script]
        done = subprocess.run(command, env={"PATH": image.PATH}, capture_output=True, text=True)
        assert done.returncode == 0, f"{script}: {done.stderr}"

    def wiring(self, link, address):
        return {
            "network": {"hub": self._namespace("net"), "link": link, "bridge": _BRIDGE, "address": address},
            "mirrors": self._mirrors,
            "storage": {"shared": self.shared, "disks": self.folder / "disks"},
        }

    def trust(self, host, keys):
        with self._lock:
            self._host_keys[host.address] = [f"{host.address} {key.strip()}\n" for key in keys]
            draft = self.known_hosts.with_suffix(".draft")
            draft.write_text("".join(line for lines in self._host_keys.values() for line in lines))
            draft.replace(self.known_hosts)

    def forget(self, host):
        self.trust(host, [])
        with self._lock:
            del self.hosts[host.address]
            self._free.append(host.address)

    def _namespace(self, kind):
        assert self._keeper.poll() is None, "the site is closed"
        return f"/proc/{self._keeper.pid}/ns/{kind}"

    def _furnish(self):
        try:
            for subtree in self.subtrees:
                subtree.create()
                subtree.delegate()
        except OSError as error:
            missing(f"needs cgroups of its own: {error}")
        key = asyncssh.generate_private_key("ssh-ed25519")
        self.public_key = key.export_public_key().decode()
        self.key.touch(0o600)
        key.write_private_key(self.key)
        key.write_public_key(self.key.with_suffix(".pub"))
        self.known_hosts.touch()
        # Each host sees the disks of later ones too, for the stand-in of NFS.
        self.arrange(f"""
            cd {self.folder}
            mkdir -m 755 shared disks
            mount -t tmpfs -o mode=755 --make-shared disks disks
            ip link set lo up
            ip link add {_BRIDGE} address 02:00:00:00:00:01 type bridge
            ip address add {HUB}/24 dev {_BRIDGE}
            ip link set {_BRIDGE} up
        """)
