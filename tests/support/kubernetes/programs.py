"""Kubernetes and etcd from conda-forge, and a container runtime from Debian 12. The host gets no service."""

import shutil
import subprocess

from tests.support import apt
from tests.support.fetching import CACHE, conda_prefix, fresh_folder, locked

VERSION = "1.34.3"
_RUNTIME = {
    "containerd": ("usr/bin/containerd", "usr/bin/containerd-shim-runc-v2", "usr/bin/ctr"),
    "runc": ("usr/sbin/runc",),
    "containernetworking-plugins": ("usr/lib/cni/ptp", "usr/lib/cni/host-local", "usr/lib/cni/loopback"),
    "busybox-static": ("bin/busybox",),
}


def install():
    for fetch in (ip, etcd, kubectl, server, runtime):
        fetch()


def server():
    """The folder of kube-apiserver, kube-scheduler, kube-controller-manager and kubelet."""
    return conda_prefix("kubernetes-server", VERSION) / "bin"


def kubectl():
    return conda_prefix("kubernetes-client", VERSION) / "bin" / "kubectl"


def etcd():
    return conda_prefix("etcd", "3.4.16") / "bin" / "etcd"


def ip():
    if not shutil.which("ip", path="/usr/sbin:/usr/bin:/sbin:/bin"):
        apt.install(["iproute2"])


def runtime():
    """The folder of containerd, runc, the network plugins and busybox."""
    tree = CACHE / "containerd-bookworm"
    with locked("containerd"):
        if not tree.exists():
            with fresh_folder("containerd-packages") as work:
                (work / "tree").mkdir()
                for package in apt.download("bookworm", list(_RUNTIME), work / "debs"):
                    if files := _RUNTIME.get(package.name.partition("_")[0]):
                        subprocess.run(["dpkg-deb", "--extract", package, work / "root"], check=True)
                        for file in files:
                            shutil.move(work / "root" / file, work / "tree")
                (work / "tree").rename(tree)
    return tree
