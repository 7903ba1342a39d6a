"""OpenSSH's server on 127.0.0.1, from Debian 12's packages. `python -m tests.support.sshd` fetches them.

It runs in namespaces of its own, and its sessions find only the programs in `Sshd.programs`, so nothing
that a test sends can reach this host's services or reboot it.
"""

import contextlib
import shutil
import socket
import subprocess
import sys

import asyncssh
import pytest

from tests.support import apt
from tests.support.fetching import CACHE, fresh_folder, locked
from tests.support.needs import need_root
from tests.support.waiting import eventually

_CONFIG = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/authorized_keys
PidFile none
StrictModes no
PasswordAuthentication no
KbdInteractiveAuthentication no
SetEnv PATH={folder}/bin
"""
_PREPARE = """set -e
mount --no-mtab --bind "$0" /etc/passwd
mount --no-mtab -t tmpfs -o mode=755 none /run
mkdir /run/sshd
exec "$@"
"""
# `admin` is root by another name, so that it may enter pytest's private folders.
_USERS = "root:*:0:0::{folder}:/bin/sh\nadmin:*:0:0::{folder}:/bin/sh\nsshd:*:999:65534::/:/bin/false\n"


def unpacked():
    """With that release's loader and libraries, so it runs on any other. The host gets no service."""
    tree = CACHE / "sshd-bookworm"
    with locked("sshd"):
        if not tree.exists():
            with fresh_folder("sshd-packages") as work:
                root = work / "root"
                for package in apt.download("bookworm", ["openssh-server"], work / "debs"):
                    if package.name.startswith(("openssh-server_", "lib", "zlib")):
                        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
                (work / "tree").mkdir()
                for file in (
                    root / "usr/sbin/sshd",
                    *root.glob("lib/*/*.so*"),
                    *root.glob("usr/lib/*/*.so*"),
                ):
                    file.rename(work / "tree" / file.name)
                (work / "tree").rename(tree)
    return tree


@contextlib.contextmanager
def sshd(folder):
    need_root("to run sshd")
    tree, server = unpacked(), Sshd(folder)
    (loader,) = tree.glob("ld-linux*")
    command = [
        *("unshare", "--mount", "--pid", "--kill-child", "sh", "-c", _PREPARE, folder / "passwd"),
        *(loader, "--library-path", tree, tree / "sshd", "-Der", "-f", folder / "sshd_config"),
    ]
    log = folder / "sshd.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def is_listening():
        assert process.poll() is None, log.read_text()
        return "Server listening" in log.read_text()

    try:
        eventually(is_listening, "sshd to listen")
        yield server
    finally:
        process.kill()
        process.wait()


class Sshd:
    def __init__(self, folder):
        self.folder = folder
        self.programs = folder / "bin"
        self.programs.mkdir()
        for name in ("sh", "timeout", "sleep"):
            (self.programs / name).symlink_to(shutil.which(name))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        host_key, key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
        self.private_key = key.export_private_key().decode()
        key.write_public_key(folder / "authorized_keys")
        (folder / "host_key").touch(0o600)
        host_key.write_private_key(folder / "host_key")
        self.known_hosts = folder / "known_hosts"
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {host_key.export_public_key().decode()}")
        (folder / "sshd_config").write_text(_CONFIG.format(port=self.port, folder=folder))
        (folder / "passwd").write_text(_USERS.format(folder=folder))

    def install(self, name, script):
        (self.programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.programs / name).chmod(0o755)


if __name__ == "__main__":
    try:
        unpacked()
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(error.msg)
