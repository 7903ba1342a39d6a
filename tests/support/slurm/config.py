"""The lab's Slurm configuration: its nodes, its files, and the site's own accounts."""

from dataclasses import dataclass
from pathlib import Path

CLUSTER = "lab"
CONTROLLER = "ctl"
PROLOG = Path(__file__).resolve().parents[3] / "src" / "gpupool" / "agent" / "prolog"
RUN = Path("/run/lab")
"""In memory, and only inside the lab."""
PROGRAMS = RUN / "programs"
PLUGINS = PROGRAMS / "plugins"

SITE = (
    "add qos low Priority=10",
    "add qos high Priority=100 Preempt=low",
    f"add cluster {CLUSTER} QOS=low,normal,high",
    f"add account research Cluster={CLUSTER}",
    f"add account llm,vision Parent=research Cluster={CLUSTER}",
    f"add user alice,bob Account=llm Cluster={CLUSTER}",
    f"add user bob,carol Account=vision Cluster={CLUSTER}",
)
"""sacctmgr commands."""


@dataclass(frozen=True)
class Node:
    name: str
    gpu_type: str = "h100"
    gpus: int = 8
    cores: int = 32
    memory_mb: int = 64000
    partitions: tuple[str, ...] = ("pool",)
    threads: int = 1
    extra: str = ""
    """More of its line in slurm.conf."""


NODES = (Node("n1"), Node("n2"), Node("n3"), Node("n4", "a100", partitions=("pool", "spare")))


def write(etc, logs, version, nodes, prolog, extra):
    files = {
        "slurm.conf": [*_slurm(logs, nodes, prolog), *_layout(nodes), extra],
        "gres.conf": [_gres(node) for node in nodes if node.gpus],
        "slurmdbd.conf": _slurmdbd(logs),
    }
    if version != "22.05":
        # Newer ones would ask systemd for a scope. 22.05 refuses the value.
        files["cgroup.conf"] = ["CgroupPlugin=disabled"]
    for name, lines in files.items():
        (etc / name).write_text("\n".join(lines) + "\n")
        (etc / name).chmod(0o600 if name == "slurmdbd.conf" else 0o644)


def gpu_device(index):
    return RUN / "dev" / f"nvidia{index}"


def slurmd_port(nodes, name):
    return 7001 + [node.name for node in nodes].index(name)


def _slurm(logs, nodes, prolog):
    gpu_types = sorted({node.gpu_type for node in nodes if node.gpus and node.gpu_type})
    identity = {
        "ClusterName": CLUSTER,
        "SlurmctldHost": CONTROLLER,
        "SlurmUser": "root",
        "PluginDir": PLUGINS,
        "StateSaveLocation": RUN / "state",
        "SlurmctldPidFile": RUN / "slurmctld.pid",
        "SlurmctldLogFile": logs / "slurmctld.log",
        "SlurmdSpoolDir": RUN / "spool" / "%n",
        "SlurmdPidFile": RUN / "%n.pid",
        "SlurmdLogFile": logs / "%n.log",
    }
    one_host = {
        "SlurmdParameters": "config_overrides",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "MailProg": "/bin/true",
    }
    accounting = {
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStorageHost": CONTROLLER,
        "AccountingStorageEnforce": "associations,limits,qos",
        "AccountingStorageTRES": ",".join(["gres/gpu", *(f"gres/gpu:{each}" for each in gpu_types)]),
        "AccountingStoreFlags": "job_comment",
    }
    scheduling = {
        "GresTypes": "gpu",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "DefMemPerCPU": 100,
        "PriorityType": "priority/multifactor",
        "PriorityWeightQOS": 100000,
        "PreemptType": "preempt/qos",
        "PreemptMode": "REQUEUE",
        "PrologFlags": "Alloc",
        "ReturnToService": 1,
    }
    speed = {
        "SchedulerParameters": "sched_interval=1,bf_interval=1,sched_min_interval=0,batch_sched_delay=0",
        "KillWait": 5,
        "AuthInfo": "cred_expire=10",
        "SlurmdTimeout": 20,
    }
    hooks = {"Prolog": PROLOG} if prolog and PROLOG.exists() else {}
    return _lines(identity | one_host | accounting | scheduling | speed | hooks)


def _layout(nodes):
    partitions = {}
    for node in nodes:
        port = slurmd_port(nodes, node.name)
        size = f"Sockets=1 CoresPerSocket={node.cores} ThreadsPerCore={node.threads}"
        gpus = f"Gres={':'.join(filter(None, ['gpu', node.gpu_type, str(node.gpus)]))}" if node.gpus else ""
        yield f"NodeName={node.name} Port={port} {size} RealMemory={node.memory_mb} {gpus} {node.extra}"
        for partition in node.partitions:
            partitions.setdefault(partition, []).append(node.name)
    for number, (partition, names) in enumerate(partitions.items()):
        yield f"PartitionName={partition} Nodes={','.join(names)} Default={'NO' if number else 'YES'}"


def _gres(node):
    devices = gpu_device(f"[0-{node.gpus - 1}]" if node.gpus > 1 else 0)
    gpu_type = f"Type={node.gpu_type}" if node.gpu_type else ""
    return f"NodeName={node.name} Name=gpu {gpu_type} File={devices} Flags=nvidia_gpu_env"


def _slurmdbd(logs):
    return _lines(
        {
            "DbdHost": CONTROLLER,
            "SlurmUser": "root",
            "PluginDir": PLUGINS,
            "PidFile": RUN / "slurmdbd.pid",
            "LogFile": logs / "slurmdbd.log",
            "StorageType": "accounting_storage/mysql",
            "StorageHost": "127.0.0.1",
            "StorageUser": "root",
        }
    )


def _lines(settings):
    return [f"{key}={value}" for key, value in settings.items()]
