"""Makes fresh namespaces look like a cluster's machines: network, names, users, programs and GPU files."""

import contextlib
import ctypes
import os
import socket
import stat
import struct

import psutil

from tests.support import unix_users
from tests.support.needs import missing
from tests.support.slurm.config import CONTROLLER, PROGRAMS, RUN, gpu_device

SPOOL = "/var/spool/gpupool"

_BPF_RETURN, _SO_ATTACH_FILTER, _PIDFD_GETFD = 0x06, 26, 438


def furnish(lab, programs):
    # The private /run also hides the host's own munge, database and name service sockets.
    for folder in ("/run", "/var/spool"):
        _mount(lab, "-t", "tmpfs", "-o", "mode=755", "lab", folder)
    folders = [RUN / name for name in ("dev", "hosts", "spool", "state", "tmp")]
    lab.run(["mkdir", "-p", SPOOL, "/run/munge", PROGRAMS, *folders], cwd="/")
    _add_programs(lab, programs)
    unix_users.add_users(lab, lab.folder)
    unix_users.open_the_way(lab, lab.folder, covers=RUN)
    _add_network(lab)
    for index in range(max(node.gpus for node in lab.nodes)):
        # The numbers of /dev/null, so that no job can reach a real GPU through these.
        os.mknod(lab.namespaces.outside(gpu_device(index)), stat.S_IFCHR | 0o666, os.makedev(1, 3))


def host_name_file(node):
    """Holds the node's UTS namespace, which is also how its processes are told from the rest."""
    return RUN / "hosts" / node


def deaf_port(port):
    """Until it is closed, calls to the port are dropped, since its queue of connections is full."""
    held = contextlib.ExitStack()
    held.enter_context(socket.create_server(("127.0.0.1", port), backlog=0))
    filler = held.enter_context(socket.socket())
    filler.setblocking(False)
    filler.connect_ex(("127.0.0.1", port))
    return held


def deafen(process):
    """Its TCP sockets drop every packet from now on. It must be frozen."""
    accept_nothing = ctypes.create_string_buffer(struct.pack("HBBI", _BPF_RETURN, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(accept_nothing))
    with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError), contextlib.ExitStack() as stack:
        handle = os.pidfd_open(process.pid)
        stack.callback(os.close, handle)
        for connection in process.net_connections("tcp"):
            if (copy := ctypes.CDLL(None).syscall(_PIDFD_GETFD, handle, connection.fd, 0)) < 0:
                missing("needs pidfd_getfd")
            with socket.socket(fileno=copy) as theirs:
                theirs.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)


def _mount(lab, *arguments):
    lab.run(["mount", "--no-mtab", *arguments], cwd="/")


def _add_programs(lab, programs):
    _mount(lab, "--bind", programs, PROGRAMS)
    for name in ("bin", "sbin"):
        layers = f"lowerdir={PROGRAMS / name}:/usr/{name}"
        try:
            _mount(lab, "-t", "overlay", "-o", layers, "lab", f"/usr/{name}")
        except AssertionError as error:
            missing(f"needs overlay mounts: {error}")


def _add_network(lab):
    lab.run(["ip", "link", "set", "lo", "up"])
    # getaddrinfo(AI_ADDRCONFIG) finds nothing on a machine whose only address is 127.0.0.1.
    lab.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"])
    # Delayed acknowledgements would make up nearly all of the 0.2 to 0.7 s that 22.05's sacctmgr takes.
    route = lab.run(["ip", "route", "show", "table", "local", "127.0.0.1"]).stdout.split()
    lab.run(["ip", "route", "change", *route, "table", "local", "quickack", "1"])
    names = [node.name for node in lab.nodes]
    files = {
        "hosts": [f"127.0.0.1 {name}" for name in ("localhost", CONTROLLER, *names)],
        "nsswitch.conf": [f"{database}: files" for database in ("passwd", "group", "shadow", "hosts")],
    }
    for name, lines in files.items():
        (lab.folder / name).write_text("\n".join(lines) + "\n")
        (lab.folder / name).chmod(0o644)
        _mount(lab, "--bind", lab.folder / name, f"/etc/{name}")
    lab.run(["hostname", CONTROLLER])
    for name in names:
        lab.namespaces.outside(host_name_file(name)).touch()
        lab.run(["unshare", f"--uts={host_name_file(name)}", "hostname", name])
