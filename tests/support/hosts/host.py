"""One test host: a disk, and a power switch for the systemd that runs on it."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from gpupool.agent.health import virtual_machine
from tests.support.hosts import cgroups, firmware, image
from tests.support.waiting import eventually

_ENVIRONMENT = {"PATH": image.PATH, "HOME": "/root", "LANG": "C.UTF-8", "DEBIAN_FRONTEND": "noninteractive"}
_JOIN = 'for one in $0; do echo 0 > "$one/cgroup.procs"; done; exec "$@"'
_BOOT_S = 120
_RESET_S = 2
"""Uptimes are rounded, so Slurm would take a quicker reboot for one that began before it was asked for."""
_links = itertools.count()


class Host:
    def __init__(self, site, name, address, gpus):
        self.name, self.address, self.gpus = name, address, gpus
        self.boots = 0
        """How often it has come up."""
        self.driver = None
        """With GPUs, its `NvmlStub`: `host.driver.change(host.driver.uuids[0], error=GPU_IS_LOST)`."""
        self._site, self._folder = site, site.folder / "hosts" / address
        self._disk = site.folder / "disks" / address
        self.root = site.outside(self._disk)
        """Its disk, whether it is on or off. What it mounts, such as /run, is not seen here."""
        self._subtrees = [one.child(address) for one in site.subtrees]
        self._switch = threading.Lock()
        self._is_wanted, self._is_up = False, threading.Event()
        self._power = self._pid = self._link = None

    def make_disk(self, layers):
        for name in ("upper", "work", "root"):
            (self._folder / name).mkdir(parents=True)
            (self._folder / name).chmod(0o755)
        self.root.mkdir()
        folders = f"lowerdir={':'.join(map(str, layers))},upperdir=upper,workdir=work"
        self._site.arrange(f"cd {self._folder}; mount -t overlay -o 'volatile,{folders}' disk {self._disk}")

    @property
    def is_on(self):
        return self._power is not None and self._power.is_alive()

    def run(self, script, input="", timeout=300, check=True):
        """In a shell, as root, and not through SSH. Returns the `CompletedProcess`."""
        pid = self._pid
        assert pid, f"{self.name} is off"
        scopes = [one.folder / "init.scope" for one in self._subtrees]
        joined = " ".join(str(one if one.exists() else one.parent) for one in scopes)
        dropped = ",".join(f"-{name}" for name in firmware.DROPPED_CAPABILITIES)
        command = [
            *("sh", "-ec", _JOIN, joined, "nsenter", "--all", f"--target={pid}"),
            *("setpriv", f"--bounding-set={dropped}", "sh", "-c", script),
        ]
        done = subprocess.run(
            command,
            env=_ENVIRONMENT,
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
            umask=0o22,
        )
        assert not (check and done.returncode), (
            f"on {self.name}, {script!r} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
        return done

    def journal(self, lines=200):
        """For the message of a failure, so it says what it can in any state."""
        own = (self._folder / "console").read_text() if (self._folder / "console").exists() else ""
        if not self._pid:
            return f"{self.name} is off\n{own}"
        logs = f"journalctl --no-pager -n {lines}; tail -n {lines} /var/log/cloud-init-output.log"
        return own + self.run(logs, check=False).stdout

    def log_kernel(self, line):
        assert self._pid, f"{self.name} is off"
        virtual_machine.write_to_log(Path(f"/proc/{self._pid}/root"), line)

    def power_on(self, wait=True):
        if not self.is_on:
            self._is_wanted = True
            self._power = threading.Thread(target=self._stay_on, name=f"power of {self.name}", daemon=True)
            self._power.start()
        if wait:
            self.wait_until_up()

    def wait_until_up(self):
        """Until sshd takes logins. cloud-init may still be running its commands."""
        with contextlib.suppress(AssertionError):
            eventually(lambda: self._is_up.wait(0.1) or not self.is_on, timeout_s=_BOOT_S)
        assert self._is_up.is_set(), f"{self.name} did not boot:\n{self.journal()}"

    def power_off(self):
        with self._switch:
            self._is_wanted = False
            # The cable goes first, so that no peer is told that its connection has ended.
            self._unplug()
            self._clear_cgroups()
        if self._power:
            self._power.join()

    def destroy(self):
        self.power_off()
        if self._site.hosts.get(self.address) is self:
            # Removing the folder also takes the mount out of every other host.
            self._site.arrange(f"umount --lazy {self._disk}; rmdir {self._disk}")
            shutil.rmtree(self._folder, ignore_errors=True)
            self._site.forget(self)

    def _stay_on(self):
        while True:
            with self._switch:
                if not self._is_wanted:
                    return
                process = self._start()
            with process:
                self._watch_boot(process)
            with self._switch:
                self._is_up.clear()
                self._pid = None
                self._unplug()
                self._clear_cgroups()
            # This is how the kernel reports a reboot of a PID namespace.
            if process.returncode != -signal.SIGHUP:
                return
            time.sleep(_RESET_S)

    def _start(self):
        for subtree in self._subtrees:
            subtree.create()
        self._link = f"host{next(_links)}"
        settings = self._site.wiring(self._link, self.address) | {
            "name": self.name,
            "disk": self._disk,
            "root": self._folder / "root",
            "gpus": self.gpus,
            "subtrees": self._subtrees,
        }
        # Slurm tells from the uptime that a node has rebooted.
        clocks = {"boottime": time.CLOCK_BOOTTIME, "monotonic": time.CLOCK_MONOTONIC}
        command = [
            *self._site.prefix("mnt", "net"),
            *("unshare", "--pid", "--kill-child", "--time"),
            *(f"--{name}=-{int(time.clock_gettime(clock))}" for name, clock in clocks.items()),
            *(sys.executable, "-IS", firmware.__file__, json.dumps(settings, default=os.fspath)),
        ]
        with (self._folder / "console").open("a") as console:
            process = subprocess.Popen(
                command,
                env={"PATH": image.PATH},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=console,
                start_new_session=True,
                umask=0o22,
            )
        self._pid = int(process.stdout.readline() or 0)
        return process

    def _watch_boot(self, process):
        run = f"/proc/{self._pid}/root/run"
        while process.poll() is None:
            if os.path.exists(f"{run}/sshd.pid") and not os.path.exists(f"{run}/nologin"):
                keys = [one.read_text() for one in self.root.glob("etc/ssh/ssh_host_*_key.pub")]
                self._site.trust(self, keys)
                self._is_up.set()
                self.boots += 1
                return
            time.sleep(0.03)

    def _unplug(self):
        if self._link:
            self._site.run(["ip", "link", "delete", self._link], env={"PATH": image.PATH})
            self._link = None

    def _clear_cgroups(self):
        if self._pid:
            # Its end takes all the others at once, so that none lives to report another's death.
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self._pid = None
        cgroups.remove([one.folder for one in self._subtrees])
