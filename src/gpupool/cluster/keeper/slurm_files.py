"""Slurm's configuration."""

from collections.abc import Iterator

from gpupool.cluster import places
from gpupool.cluster.keeper.roster import Layout, SlurmNode
from gpupool.cluster.messages import File
from gpupool.domain.clusters.slurm_names import BUILT_PROLOG

PARTITION = "gpu"
_PLACEHOLDER = "gpupool-placeholder"
"""slurmctld does not start without a node."""
_SMALL_CLUSTER_NODES = 64
_KEPT_FOR_SYSTEM_MIB = 16 * 1024

_SETTINGS = """\
SlurmUser=slurm
SlurmctldTimeout=15
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmdSpoolDir=/var/lib/slurm/gpupool-node
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmdLogFile=/var/log/slurm/slurmd.log
AuthType=auth/munge
MailProg=/bin/true
MpiDefault=none
ReturnToService=2
# Machines get a change one after another, so none relays to a node that it may not know yet.
TreeWidth=65533
DebugFlags=NO_CONF_HASH
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup,task/affinity
JobAcctGatherType=jobacct_gather/cgroup
GresTypes=gpu
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
TopologyPlugin=topology/tree
PriorityType=priority/multifactor
PriorityWeightQOS=1000000
PriorityWeightFairshare=8000
PriorityWeightAge=2000
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=associations,limits,qos
AccountingStoreFlags=job_comment
PropagateResourceLimitsExcept=MEMLOCK
PrologFlags=Alloc
"""
_CGROUPS = "ConstrainCores=yes\nConstrainRAMSpace=yes\nConstrainDevices=yes\n"


def slurm_files(cluster: str, head: tuple[str, str], state_folder: str, layout: Layout) -> tuple[File, ...]:
    """`head` is its host name and address."""
    contents = {
        "slurm.conf": _SETTINGS + _text(_own_settings(cluster, head, state_folder, layout)),
        "gres.conf": _text(map(_gres_line, layout.nodes)),
        "topology.conf": _text(_switch_lines(layout)),
        "cgroup.conf": _CGROUPS,
    }
    return tuple(File(f"/etc/slurm/{name}", f"# {places.MARK}\n{text}") for name, text in contents.items())


def database_file(head: tuple[str, str]) -> File:
    lines = (
        *(f"# {places.MARK}", f"DbdHost={head[0]}", f"DbdAddr={head[1]}", "SlurmUser=slurm"),
        *("PidFile=/run/slurmdbd.pid", "LogFile=/var/log/slurm/slurmdbd.log"),
        *("StorageType=accounting_storage/mysql", "StorageHost=localhost", "StorageUser=slurm"),
        f"StorageLoc={places.DATABASE}",
    )
    return File("/etc/slurm/slurmdbd.conf", _text(iter(lines)), 0o600, "slurm")


def _own_settings(cluster: str, head: tuple[str, str], state_folder: str, layout: Layout) -> Iterator[str]:
    yield from (f"ClusterName={cluster}", f"SlurmctldHost={head[0]}({head[1]})")
    if layout.backup:
        yield f"SlurmctldHost={layout.backup.hardware.hostname}({layout.backup.address})"
    yield from (
        f"StateSaveLocation={state_folder}",
        f"AccountingStorageHost={head[1]}",
        f"Prolog={BUILT_PROLOG}",
    )
    types = sorted({node.hardware.gpu_type for node in layout.nodes})
    yield "AccountingStorageTRES=" + ",".join(["gres/gpu", *(f"gres/gpu:{one}" for one in types)])
    every_s, delay_s = (1, 0) if len(layout.nodes) <= _SMALL_CLUSTER_NODES else (10, 1)
    yield f"SchedulerParameters=sched_interval={every_s},bf_interval={every_s},batch_sched_delay={delay_s}"
    yield f"DefMemPerCPU={min((_memory_mib(one) // _cpus(one) for one in layout.nodes), default=1024)}"
    for node in layout.nodes:
        has = node.hardware
        yield (
            f"NodeName={node.name} NodeAddr={node.address} Sockets={has.sockets} CoresPerSocket={has.cores} "
            f"ThreadsPerCore={has.threads} RealMemory={_memory_mib(node)} "
            f"Gres=gpu:{has.gpu_type}:{len(has.gpu_minors)}"
        )
    if not layout.nodes:
        yield f"NodeName={_PLACEHOLDER} NodeAddr=127.0.0.1 State=FUTURE"
    yield f'PartitionName={PARTITION} Default=YES Nodes="{",".join(node.name for node in layout.nodes)}"'


def _cpus(node: SlurmNode) -> int:
    return node.hardware.sockets * node.hardware.cores * node.hardware.threads


def _memory_mib(node: SlurmNode) -> int:
    """Slurm also refuses a node that has less than its line says, as after a new kernel."""
    whole = node.hardware.memory_mib
    return whole - min(whole // 16, _KEPT_FOR_SYSTEM_MIB)


def _gres_line(node: SlurmNode) -> str:
    minors = ",".join(map(str, node.hardware.gpu_minors))
    files = f"/dev/nvidia[{minors}]" if "," in minors else f"/dev/nvidia{minors}"
    return f"NodeName={node.name} Name=gpu Type={node.hardware.gpu_type} File={files} Flags=nvidia_gpu_env"


def _switch_lines(layout: Layout) -> Iterator[str]:
    """All under one root, or no job could span two switches. A switch has nodes or switches, never both."""
    nodes: dict[tuple[str, ...], list[str]] = {}
    for node in layout.nodes:
        nodes.setdefault((*node.switches, ""), []).append(node.name)
    nodes = nodes or {("",): [_PLACEHOLDER]}
    paths = sorted({leaf[:depth] for leaf in nodes for depth in range(len(leaf) + 1)})
    names = {path: f"s{number}" for number, path in enumerate(paths)}
    below: dict[tuple[str, ...], list[str]] = {}
    for path in paths[1:]:
        below.setdefault(path[:-1], []).append(names[path])
    for path in paths:
        members = f"Nodes={','.join(nodes[path])}" if path in nodes else f"Switches={','.join(below[path])}"
        yield f"SwitchName={names[path]} {members}"


def _text(lines: Iterator[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
