"""A test host's /sbin/mount.nfs. It binds the folder that a real one would reach over the network.

A source is the site's shared folder, or a folder that another host exports to this one by address.
"""

import fnmatch
import ipaddress
import socket
import subprocess
import sys
from pathlib import Path

_SITE = Path("/dev/.site")
_SHARED = "10.77.0.1:/export"
_MOUNT_FAILURE = 32


def _folder_of(source):
    """And whether it may be written to."""
    if source.rstrip("/") == _SHARED:
        return _SITE / "shared", True
    server, _, path = source.partition(":")
    disk = _SITE / "disks" / str(ipaddress.ip_address(server))
    if not (disk / "etc").is_dir():
        raise OSError("No route to host")
    with socket.create_connection((server, 22), timeout=3) as connection:
        client = connection.getsockname()[0]
    for exported, pattern, options in _exports(disk):
        if Path(path).is_relative_to(exported) and _matches(client, pattern):
            if not (folder := disk / path.lstrip("/")).is_dir():
                raise OSError("No such file or directory")
            return folder, "rw" in options
    raise OSError("access denied by server")


def _exports(disk):
    for file in (*disk.glob("etc/exports"), *disk.glob("etc/exports.d/*.exports")):
        for line in file.read_text().replace("\\\n", " ").splitlines():
            words = line.partition("#")[0].split()
            for client in words[1:]:
                pattern, _, options = client.rstrip(")").partition("(")
                yield words[0].strip('"'), pattern, options.split(",")


def _matches(client, pattern):
    try:
        return ipaddress.ip_address(client) in ipaddress.ip_network(pattern, strict=False)
    except ValueError:
        return fnmatch.fnmatch(client, pattern or "*")


def _main(source, target, *flags):
    options = flags[flags.index("-o") + 1].split(",") if "-o" in flags else []
    try:
        folder, is_writable = _folder_of(source)
    except (OSError, ValueError) as error:
        print(f"mount.nfs: {error} while mounting {source}", file=sys.stderr)
        return _MOUNT_FAILURE
    # A real mount would say that it is there already, where a bind would pile up.
    if "remount" in options or (Path(target).exists() and folder.samefile(target) and _is_mounted(target)):
        return 0
    access = "rw" if is_writable and "ro" not in options else "ro"
    return subprocess.run(["/bin/mount", "--bind", "--make-private", "-o", access, folder, target]).returncode


def _is_mounted(target):
    return subprocess.run(["/bin/mountpoint", "-q", target]).returncode == 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
