"""The distribution's packages that each machine needs."""

from gpupool.cluster.wishes import Role
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.specs.cluster_parts import HEAD_NFS

SYSTEMS = {"debian": (12,), "ubuntu": (24, 4)}
"""The oldest with Python 3.11 and Slurm 22.05."""


def for_machine(spec: ClusterSpec, role: Role, has_gpus: bool) -> tuple[str, ...]:
    wanted = {
        "python3 dbus munge slurm-client": True,
        "nfs-common": bool(spec.storage.source) and spec.storage.type.startswith("nfs"),
        "slurmd": has_gpus,
        "slurmctld haproxy": role != "worker",
        "nftables": role != "worker" and spec.cloud is not None,
        "slurmdbd slurm-wlm-mysql-plugin mariadb-server python3-pip": role == "head",
        "nfs-kernel-server": role == "head" and spec.storage.source == HEAD_NFS,
    }
    return tuple(name for names, is_wanted in wanted.items() if is_wanted for name in names.split())
