"""A host's first process: it shuts itself in, and becomes systemd. A script, whose argument is JSON.

It starts in the site's mounts and network, with new PID and time namespaces, and prints its pid as seen from
outside. This keeps a host's ordinary work away from the real machine. It would not hold a hostile root.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import stat
import struct
import subprocess
import sys
import uuid
from pathlib import Path

DROPPED_CAPABILITIES = {
    "linux_immutable": 9,
    "sys_module": 16,
    "sys_rawio": 17,
    "sys_pacct": 20,
    "sys_time": 25,
    "mknod": 27,
    "audit_control": 30,
    "mac_override": 32,
    "mac_admin": 33,
    "syslog": 34,
    "wake_alarm": 35,
    "audit_read": 37,
}
_NEW_MOUNTS, _NEW_CGROUP, _NEW_UTS, _NEW_IPC, _NEW_NET = 0x20000, 0x2000000, 0x4000000, 0x8000000, 0x40000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE, _SHARED = 1, 0x20, 0x1000, 0x4000, 0x80000, 0x100000
_DETACH, _DROP_CAPABILITY, _SET_FILE_FLAGS, _APPEND_ONLY = 2, 24, 0x40086602, 0x20
_DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
}
_GPU_MAJOR = 60
"""Set aside for experiments, so it has no driver: opening gives ENXIO, or EPERM where a cgroup forbids it."""
_LINKS = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
_REAL_HARDWARE = ("sys/bus/pci/devices", "sys/class/infiniband", "sys/firmware", "proc/driver")

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name, *arguments):
    if getattr(_libc, name)(*(one.encode() if isinstance(one, str) else one for one in arguments)) != 0:
        raise OSError(ctypes.get_errno(), f"{name}{arguments}: {os.strerror(ctypes.get_errno())}")


def _mount(kind, target, options=None, flags=0):
    os.makedirs(target, exist_ok=True)
    _call("mount", kind, target, kind, flags, options)


def _bind(source, target, read_only=False):
    _call("mount", source, target, None, _BIND | _RECURSIVE, None)
    if read_only:
        _call("mount", None, target, None, _BIND | _REMOUNT | _READ_ONLY, None)


def _cover(target, text):
    Path(source := f"dev/.site/{os.path.basename(target)}").write_text(text)
    _bind(source, target, read_only=True)


def _plug_in(hub, link, bridge, address):
    # The same at each boot, so that what neighbours remember stays true.
    hardware = ":".join(f"{int(part):02x}" for part in ("2", "0", *address.split(".")))
    own = f"""link add eth0 address {hardware} type veth peer name {link} netns {hub}
        address add {address}/24 dev eth0\nlink set lo up\nlink set eth0 up\n"""
    subprocess.run(["ip", "-batch", "-"], input=own, text=True, check=True)
    subprocess.run(["nsenter", f"--net={hub}", "ip", "link", "set", link, "master", bridge, "up"], check=True)


def _make_dev(gpus):
    _mount("tmpfs", "dev", "mode=755")
    devices = _DEVICES | {f"nvidia{index}": (_GPU_MAJOR, index) for index in range(gpus)}
    for name, numbers in (devices | ({"nvidiactl": (_GPU_MAJOR, 255)} if gpus else {})).items():
        os.mknod(f"dev/{name}", stat.S_IFCHR, os.makedev(*numbers))
        os.chmod(f"dev/{name}", 0o666)
    for name, target in _LINKS.items():
        os.symlink(target, f"dev/{name}")
    _mount("devpts", "dev/pts", "newinstance,ptmxmode=666,mode=620,gid=5")
    _mount("tmpfs", "dev/shm", "mode=1777")
    # systemd's generators would write over its start. A tmpfs has this flag from Linux 6.0.
    with open("dev/kmsg", "w") as log, contextlib.suppress(OSError):
        fcntl.ioctl(log, _SET_FILE_FLAGS, struct.pack("l", _APPEND_ONLY))
    os.mkdir("dev/.site", 0o700)


def _make_proc_and_sys():
    _mount("proc", "proc")
    _bind("proc/sys", "proc/sys")
    _bind("proc/sys/net", "proc/sys/net")
    _call("mount", None, "proc/sys", None, _BIND | _REMOUNT | _READ_ONLY, None)
    for path in filter(
        os.path.exists, ("proc/sysrq-trigger", "proc/irq", "proc/bus", "proc/fs", "proc/acpi")
    ):
        _bind(path, path, read_only=True)
    _cover("proc/sys/kernel/random/boot_id", f"{uuid.uuid4()}\n")
    # The real one may hold orders for systemd or cloud-init.
    _cover("proc/cmdline", "\n")
    _mount("sysfs", "sys", flags=_READ_ONLY)
    for path in filter(os.path.exists, _REAL_HARDWARE):
        _mount("tmpfs", path, "mode=755", _READ_ONLY)


def _mount_cgroups(subtrees):
    if any(controllers for _, _, controllers in subtrees):
        _mount("tmpfs", "sys/fs/cgroup", "mode=755")
        # Or systemd would try to mount the controllers again, grouped in its own way.
        _cover("proc/cgroups", "#subsys_name\thierarchy\tnum_cgroups\tenabled\n")
    for _, mounted_at, controllers in subtrees:
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        _mount("cgroup" if controllers else "cgroup2", f".{mounted_at}", options or None)
        for name in controllers.split(",") if "," in controllers else ():
            os.symlink(controllers, f"sys/fs/cgroup/{name}")


def _boot(name, disk, root, gpus, network, subtrees, mirrors, storage):
    outer_pid = os.readlink("/proc/self")
    for folder, _, _ in subtrees:
        Path(folder, "cgroup.procs").write_text("0")
    _call("unshare", _NEW_MOUNTS | _NEW_CGROUP | _NEW_UTS | _NEW_IPC | _NEW_NET)
    _call("mount", None, "/", None, _SLAVE | _RECURSIVE, None)
    _call("sethostname", name, len(name))
    _plug_in(**network)
    _bind(disk, root)
    os.chdir(root)
    _make_dev(gpus)
    _make_proc_and_sys()
    _mount_cgroups(subtrees)
    _mount("tmpfs", "run", "mode=755")
    for target, source in mirrors.items():
        _bind(source, f".{target}", read_only=True)
    for target, source in storage.items():
        os.mkdir(f"dev/.site/{target}")
        _bind(source, f"dev/.site/{target}")
    _call("pivot_root", ".", ".")
    _call("umount2", ".", _DETACH)
    os.chdir("/")
    _call("mount", None, "/", None, _SHARED | _RECURSIVE, None)
    for number in DROPPED_CAPABILITIES.values():
        _call("prctl", _DROP_CAPABILITY, number, 0, 0, 0)
    print(outer_pid, flush=True)
    os.dup2(2, 1)
    os.execve("/lib/systemd/systemd", ["/sbin/init"], {"container": "test-host"})


if __name__ == "__main__":
    _boot(**json.loads(sys.argv[1]))
