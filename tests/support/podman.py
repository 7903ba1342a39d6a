"""Debian's Podman and a small image, in a private mount namespace where no registry can be named.

with podman_host() as host:
    host.podman("ps", user="alice")                  # rootless
    Container(IMAGE, runtime="podman", program=host.program)     # root's, from outside
"""

import contextlib
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support import apt
from tests.support.fetching import CACHE, fresh_folder, locked
from tests.support.needs import missing, need_root
from tests.support.unix_users import UIDS, UnixUsers, unix_users

IMAGE = "localhost/trial:1"
"""BusyBox, with PATH=/image/bin:/bin, the folder /srv, and an entrypoint that prints "entered"."""

_PACKAGES = {"podman": "podman", "crun": "crun", "catatonit": "catatonit", "uidmap": "newuidmap"}
_IMAGE_SETTINGS = ("ENV PATH=/image/bin:/bin", "WORKDIR /srv", "USER 4242", 'ENTRYPOINT ["echo", "entered"]')
_SETTINGS = {
    "policy.json": '{"default": [{"type": "insecureAcceptAnything"}]}',
    "registries.conf": '[[registry]]\nlocation = "localhost"\nblocked = true\n',
    # Its own defaults are above what a sandbox may raise its limits to.
    "containers.conf": '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n'
    '[engine]\nevents_logger = "none"\n',
}


@dataclass(frozen=True)
class PodmanHost:
    world: UnixUsers
    program: str

    def podman(self, *arguments, user="root"):
        done = self.world.run(["env", "-u", "XDG_RUNTIME_DIR", "podman", *map(str, arguments)], user)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def build_image(self, user="root"):
        changes = [f"--change={setting}" for setting in _IMAGE_SETTINGS]
        self.podman("import", *changes, self.world.scratch / "image.tar", IMAGE, user=user)

    def containers(self, user="root"):
        return self.podman("ps", "--all", "--quiet", user=user).split()


@contextlib.contextmanager
def podman_host():
    need_root("to give Podman a namespace of its own")
    if absent := [package for package, program in _PACKAGES.items() if not shutil.which(program)]:
        apt.install(absent)
    with unix_users() as world:
        base = world.scratch
        subprocess.run(
            ["tar", "-C", root_file_system(base / "root"), "-cf", base / "image.tar", "."], check=True
        )
        _furnish(world)
        program = base / "podman"
        program.write_text(f'#!/bin/sh\nexec nsenter --mount=/proc/{world.holder_pid}/ns/mnt podman "$@"\n')
        program.chmod(0o755)
        yield PodmanHost(world, str(program))


def root_file_system(root):
    for folder in ("bin", "etc", "srv", "tmp"):
        (root / folder).mkdir(parents=True)
    busybox = shutil.copy(_busybox(), root / "bin")
    for name in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    return root


def _busybox() -> Path:
    """Only unpacked, since the package would take the place of the host's own BusyBox."""
    program = CACHE / "busybox"
    with locked("busybox"):
        if not program.exists():
            with fresh_folder("busybox-package") as work:
                download = ["apt-get", "download", "busybox-static"]
                if subprocess.run(download, cwd=work, capture_output=True).returncode:
                    apt.install([])  # which updates apt's lists
                    if (
                        done := subprocess.run(download, cwd=work, capture_output=True, text=True)
                    ).returncode:
                        missing(f"busybox-static cannot be downloaded: {done.stderr}")
                subprocess.run(["dpkg-deb", "--extract", next(work.glob("*.deb")), work], check=True)
                next(work.glob("**/bin/busybox")).rename(program)
    return program


def _furnish(world):
    base = world.scratch
    storage = (
        f'[storage]\ndriver = "vfs"\ngraphroot = "{base}/storage"\nrunroot = "/run/containers/storage"\n'
    )
    (base / "settings").mkdir()
    for name, text in {**_SETTINGS, "storage.conf": storage}.items():
        (base / "settings" / name).write_text(text)
    (base / "ids").write_text(f"alice:{UIDS['alice'] * 10}:65536\n")
    script = """
        for folder in /run /var/lib /dev/shm; do mount -t tmpfs -o mode=1777 none $folder; done
        mount --bind settings /etc/containers
        mount --bind ids /etc/subuid
        mount --bind ids /etc/subgid
        install -d -m 700 -o alice -g alice /run/user/$(id -u alice)
        # crun refuses a host that has both versions of cgroups, even when it is to make none.
        umount -R -l /sys/fs/cgroup || true
        mount -t cgroup2 none /sys/fs/cgroup
    """
    if (done := world.run(["sh", "-ec", script])).returncode:
        missing(f"Podman's namespace cannot be set up: {done.stderr}")
