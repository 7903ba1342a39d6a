"""What the test hosts can install: a small Debian archive and a folder of wheels, fetched on first use."""

import hashlib
import importlib.metadata
import platform
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

from packaging.utils import canonicalize_name

from tests.support import apt
from tests.support.fetching import CACHE, fresh_folder, locked
from tests.support.needs import missing

RELEASE = "bookworm"
PACKAGES = {
    "image": "systemd systemd-sysv dbus openssh-server python3 sudo iproute2 procps cloud-init",
    "worker": "munge slurmd slurm-client slurm-wlm-basic-plugins nfs-common",
    "others": "slurmctld slurmdbd slurm-wlm-mysql-plugin mariadb-server nfs-kernel-server "
    "haproxy nftables python3-pip",
}

_BASE = ("?essential", "?priority(required)", "apt", "usr-is-merged")
_NEWEST_GLIBC = 36
_REPOSITORY = CACHE.parent


def cached(name, recipe, make):
    """The folder that `make(folder)` filled. It is made again when the recipe changes."""
    folder = CACHE / f"hosts-{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:10]}"
    with locked(f"hosts-{name}"):
        if not folder.exists():
            with fresh_folder(f"hosts-making-{name}") as work:
                (work / name).mkdir()
                (work / name).chmod(0o755)
                make(work / name)
                (work / name).rename(folder)
    return folder


def debs():
    return cached("debs", (RELEASE, _BASE, PACKAGES), _make_archive)


def wheels():
    project = tomllib.loads((_REPOSITORY / "pyproject.toml").read_text())["project"]
    wanted, pins = [*project["dependencies"], "boto3"], _pins()
    return cached("wheels", (wanted, pins), lambda folder: _download_wheels(wanted, pins, folder))


def _make_archive(folder):
    names = [*_BASE, *" ".join(PACKAGES.values()).split()]
    downloaded = apt.download(RELEASE, names, folder.parent / "downloads")
    (folder / "pool").mkdir()
    with ThreadPoolExecutor(4) as threads:
        index = b"".join(threads.map(lambda package: _add_uncompressed(package, folder), downloaded))
    architecture = _output("dpkg", "--print-architecture").decode().strip()
    suite, listed = folder / "dists" / RELEASE, f"main/binary-{architecture}/Packages"
    (suite / listed).parent.mkdir(parents=True)
    (suite / listed).write_bytes(index)
    (suite / "Release").write_text(
        f"Suite: {RELEASE}\nCodename: {RELEASE}\nDate: {formatdate(0, usegmt=True)}\nComponents: main\n"
        f"Architectures: {architecture}\n"
        f"SHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} {listed}\n"
    )
    _output("chmod", "-R", "a+rX", folder)


def _add_uncompressed(package, folder):
    """Every host would spend most of an installation on xz. Returns its entry for the index."""
    members = {
        "debian-binary": b"2.0\n",
        "control.tar": _output("dpkg-deb", "--ctrl-tarfile", package),
        "data.tar": _output("dpkg-deb", "--fsys-tarfile", package),
    }
    # Each has an even length, so none needs the padding of the `ar` format.
    content = b"!<arch>\n" + b"".join(
        f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n".encode() + data
        for name, data in members.items()
    )
    name = f"pool/{package.name.partition('_')[0]}.deb"
    (folder / name).write_bytes(content)
    place = f"Filename: {name}\nSize: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}\n"
    return _output("dpkg-deb", "--field", package) + f"{place}\n".encode()


def _pins():
    installed = {one.name: one.version for one in importlib.metadata.distributions()}
    lines = (_REPOSITORY / "constraints.txt").read_text().splitlines()
    pinned = dict(line.split("==") for line in lines if "==" in line and not line.startswith("#"))
    versions = {
        canonicalize_name(name): version for name, version in (*installed.items(), *pinned.items()) if name
    }
    return sorted(f"{name}=={version}" for name, version in versions.items() if name != "gpupool")


def _download_wheels(wanted, pins, folder):
    (constraints := folder.parent / "constraints.txt").write_text("\n".join(pins))
    systems = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(_NEWEST_GLIBC, 4, -1))]
    command = [
        *(sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--python-version=3.11"),
        *(f"--platform={system}_{platform.machine()}" for system in systems),
        *("--constraint", constraints, "--dest", folder, *wanted),
    ]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        missing(f"the test hosts' wheels cannot be downloaded: {done.stderr.strip()}")
    _output("chmod", "-R", "a+rX", folder)


def _output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
