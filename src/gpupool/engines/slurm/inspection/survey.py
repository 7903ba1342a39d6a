"""Everything that an inspection reads from a cluster."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm.accounts.database import show
from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.notation import parse_gres
from gpupool.engines.slurm.observing.site import Site, read_site


@dataclass(frozen=True)
class NodeRow:
    """One node in one partition."""

    name: str
    partition: str
    cpus: int
    memory_mib: int
    gpu_types: tuple[str | None, ...]


@dataclass(frozen=True)
class Survey:
    site: Site
    prolog_path: str
    user: str
    nodes: Sequence[NodeRow] = ()
    partitions: Sequence[Mapping[str, str]] = ()
    database_error: str | None = None
    admin_level: str | None = None
    """None if Slurm has no record of the user."""
    preempts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What each QOS may preempt."""
    accounts: Sequence[str] = ()

    @property
    def gpu_nodes(self) -> list[NodeRow]:
        return [node for node in self.nodes if node.gpu_types]

    @property
    def gpu_partitions(self) -> list[Mapping[str, str]]:
        names = {node.partition for node in self.gpu_nodes}
        return [partition for partition in self.partitions if partition["PartitionName"] in names]

    @property
    def is_administrator(self) -> bool:
        slurm_user = self.site.text("SlurmUser").partition("(")[0]
        return self.user in ("root", slurm_user) or self.admin_level == "Administrator"


def take_survey(commands: Commands, prolog_path: str, user: str) -> Survey:
    site = read_site(commands)
    try:
        nodes = commands.run("sinfo", "--all", "--noheader", "--Node", "--format=%N|%R|%c|%m|%G")
        partitions = commands.run("scontrol", "show", "partition", "--all", "--oneliner")
    except Refused as refusal:
        raise Unavailable(f"cannot read the cluster's nodes and partitions: {refusal.message}") from None
    survey = Survey(site, prolog_path, user, parse_nodes(nodes), parse_partitions(partitions))
    if not site.has_database:
        return survey
    try:
        levels = show(commands, "user", f"Name={user}", fields=("AdminLevel",))
        qos = show(commands, "qos", fields=("Name", "Preempt"))
        accounts = show(commands, "account", fields=("Account",))
    except Unavailable as error:
        return replace(survey, database_error=error.message)
    return replace(
        survey,
        admin_level=levels[0][0] if levels else None,
        preempts={name: victims.split(",") for name, victims in qos if victims},
        accounts=[row[0] for row in accounts],
    )


def parse_nodes(output: str) -> list[NodeRow]:
    rows = re.findall(
        r"^([^|\n]+)\|([^|\n]*)\|([0-9]{1,20})\+?\|([0-9]{1,20})\+?\|(.*)$", output, re.MULTILINE
    )
    return [
        NodeRow(name, partition, int(cpus), int(memory), tuple(kind for kind, n in parse_gres(gres) if n))
        for name, partition, cpus, memory, gres in rows
    ]


def parse_partitions(output: str) -> list[Mapping[str, str]]:
    lines = (line for line in output.splitlines() if line.startswith("PartitionName="))
    return [dict(word.partition("=")[::2] for word in line.split()) for line in lines]
