"""Slurm and munge from a Debian release, unpacked into the checkout's .cache/ on first use.

They carry that release's loader and libraries, so they run on a host of any release, and the host gets no
service. Inside a lab they appear in /usr/bin and /usr/sbin, where slurmd looks for slurmstepd.
"""

import fcntl
import os
import shutil
import subprocess

from tests.support import apt
from tests.support.fetching import CACHE
from tests.support.needs import missing, need_root
from tests.support.slurm.config import PLUGINS, PROGRAMS

RELEASES = {"22.05": "bookworm", "24.11": "trixie"}

_PACKAGES = ("slurm-client", "slurmctld", "slurmd", "slurmdbd", "munge")
_FROM_THE_HOST = {
    "mariadbd": "mariadb-server-core",
    "my_print_defaults": "mariadb-client-core",
    "ip": "iproute2",
    "patchelf": "patchelf",
    "nsenter": "util-linux",
    "mount": "mount",
}
_LAYOUT = 1
"""Raise it when `_arrange` changes, so that old caches are not used."""


def install(versions):
    need_root("to run a Slurm cluster")
    if absent := _absent_packages():
        apt.install(absent)
    for version in versions:
        unpacked(version)


def unpacked(version):
    if absent := _absent_packages():
        missing(f"needs Debian's {', '.join(absent)}; `make test` installs them")
    tree = CACHE / f"slurm-{version}-{_LAYOUT}"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"slurm-{version}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tree.exists():
            work = CACHE / f"slurm-{version}-packages"
            shutil.rmtree(work, ignore_errors=True)
            try:
                _unpack(version, work).rename(tree)
            finally:
                shutil.rmtree(work, ignore_errors=True)
    return tree


def _absent_packages():
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    return [package for program, package in _FROM_THE_HOST.items() if not shutil.which(program, path=path)]


def _unpack(version, work):
    root, tree = work / "root", work / "tree"
    for package in apt.download(RELEASES[version], _PACKAGES, work / "debs"):
        if package.name.startswith(("slurm", "munge_", "lib", "zlib")) and "pam-" not in package.name:
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    _arrange(root, tree)
    if version == "24.11":
        # Debian 13's own client library makes slurmdbd fail at its first query.
        shutil.copy(unpacked("22.05") / "lib" / "libmariadb.so.3", tree / "lib")
    subprocess.run(["chmod", "-R", "a+rX", tree], check=True)
    return tree


def _arrange(root, tree):
    (plugins,) = root.glob("usr/lib/*/slurm-wlm")
    triplet = plugins.parent.name
    tree.mkdir()
    for source, name in ((root / "usr/bin", "bin"), (root / "usr/sbin", "sbin"), (plugins, PLUGINS.name)):
        source.rename(tree / name)
    for program in list(tree.glob("sbin/*-wlm")):
        program.rename(program.with_name(program.name.removesuffix("-wlm")))
    (tree / "lib").mkdir()
    for library in (*root.glob(f"lib/{triplet}/*.so*"), *root.glob(f"usr/lib/{triplet}/*.so*")):
        library.rename(tree / "lib" / library.name)
    # Every daemon and step would try to load these.
    for plugin in (tree / PLUGINS.name).glob("mpi_pmix*"):
        plugin.unlink()

    (loader,) = (tree / "lib").glob("ld-linux*")
    # RPATH, unlike RUNPATH, also holds for what the libraries themselves need.
    search = ["--force-rpath", "--set-rpath", f"{PLUGINS}:{PROGRAMS / 'lib'}"]
    _patch(search, (tree / PLUGINS.name).glob("lib*.so"))
    _patch(["--remove-rpath"], (tree / PLUGINS.name).glob("*_*.so"))
    _patch([*search, "--set-interpreter", PROGRAMS / "lib" / loader.name], tree.glob("*bin/*"))


def _patch(options, files):
    for file in files:
        if not file.is_symlink() and file.read_bytes().startswith(b"\x7fELF"):
            subprocess.run(["patchelf", *options, file], check=True)
