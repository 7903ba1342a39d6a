"""The cluster's nodes and partitions."""

import ipaddress
import re
import socket
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from gpupool.domain.clusters.slurm_names import REASON_PREFIX
from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.errors import Unavailable
from gpupool.domain.names import UNTYPED
from gpupool.domain.node import Node, NodeState
from gpupool.domain.units import MAX_GPUS_PER_NODE
from gpupool.engines.slurm.commands import Commands, new_separator, split_records
from gpupool.engines.slurm.notation import expand_numbers, parse_gres, whole_number
from gpupool.engines.slurm.observing.layout import Layout
from gpupool.engines.slurm.observing.reasons import NOT_RESPONDING, SLURMS_OWN
from gpupool.engines.slurm.observing.terms import Terms

_FIELDS = (
    *("NodeList", "PartitionName", "StateComplete", "CPUs", "Threads", "Memory", "Gres"),
    *("GresUsed", "NodeAddr", "Reason", "Port"),
)
_MIG_SLICE = re.compile(r"[0-9]+g\.[0-9]+gb")
_BUSY = {"allocated", "mixed", "completing"}
_BROKEN = {"down", "fail", "error", "invalid_reg", "inval"}
_POWERED_DOWN = {"powered_down", "powering_down", "powering_up"}
_REBOOTING = {"reboot_requested", "reboot_issued", *_POWERED_DOWN}
_RESERVED = {"reserved", "maint", "maintenance"}


class NodeRow(NamedTuple):
    """As Slurm prints it: once for each partition that the node is in."""

    name: str
    partition: str
    states: str
    cpus: str
    threads: str
    memory: str
    gres: str
    gres_used: str
    address: str
    reason: str
    port: str = ""

    @property
    def flags(self) -> set[str]:
        return set(self.states.lower().split("+"))

    @property
    def is_reserved(self) -> bool:
        return bool(self.flags & _RESERVED)

    @property
    def is_powered_down(self) -> bool:
        return bool(self.flags & _POWERED_DOWN)

    @property
    def is_rebooting(self) -> bool:
        return bool(self.flags & _REBOOTING)

    @property
    def is_busy(self) -> bool:
        return bool(self.flags & _BUSY)

    @property
    def is_down(self) -> bool:
        return "down" in self.flags

    @property
    def responds(self) -> bool:
        return not self.flags & {"not_responding", "unknown"}

    @property
    def has_fallen_silent(self) -> bool:
        """Unlike one that a new slurmctld has yet to hear from."""
        return "not_responding" in self.flags and "unknown" not in self.flags

    @property
    def is_closed(self) -> bool:
        return bool(self.flags & {"down", "drain", "fail"})

    @property
    def is_closed_by_a_pool(self) -> bool:
        return self.reason.startswith(REASON_PREFIX) and self.is_closed

    @property
    def is_closed_by_slurm(self) -> bool:
        """Slurm never adds DRAIN to these reasons, so a node that has it was drained by a person."""
        return self.reason in SLURMS_OWN and self.is_down and not self.flags & {"drain", "fail"}

    @property
    def is_closed_by_others(self) -> bool:
        return self.is_closed and not (self.is_closed_by_a_pool or self.is_closed_by_slurm)

    @property
    def is_lost(self) -> bool:
        return self.reason == NOT_RESPONDING and self.is_down

    def reopened(self) -> "NodeRow":
        return self._replace(states="+".join(sorted(self.flags - {"down", "drain"})), reason="none")

    @property
    def used_gpus(self) -> set[int]:
        indices = re.findall(r"(?:^|,)gpu:[^,(]*(?:\(null\)[^,(]*)?\(IDX:([^)]*)\)", self.gres_used)
        return set(expand_numbers(",".join(indices)))


@dataclass(frozen=True)
class Inventory:
    layout: Layout
    nodes: Mapping[str, Node]
    """Those with GPUs."""
    rows: Mapping[str, NodeRow]
    """Of every node."""

    def slurm_type(self, node: str) -> str | None:
        """As the cluster spells it."""
        return _whole_gpus(self.rows[node].gres)[0][0]

    @property
    def is_on_one_machine(self) -> bool:
        return all(_is_loopback(self.rows[name].address) for name in self.nodes)


def read_node_rows(commands: Commands, only: str | None = None) -> list[NodeRow]:
    separator = new_separator()
    fields = ",".join(f"{field}:{separator}" for field in _FIELDS)
    which = [] if only is None else [f"--nodes={only}"]
    output = commands.run("sinfo", "--all", "--Node", "--noheader", *which, f"--Format={fields}")
    return list(map(NodeRow._make, split_records(output, separator, len(_FIELDS))))


def take_inventory(
    rows: list[NodeRow],
    stewardship: Stewardship,
    reserved: Mapping[str, str],
    earlier: Layout | None,
    terms: Terms,
    contested: frozenset[str] = frozenset(),
    closed: Collection[str] = (),
) -> Inventory:
    """`reserved` names the site's own reservation on each node that has one. The pool has `closed` those."""
    partitions: dict[str, list[str]] = {}
    by_name = {row.name: row for row in rows}
    gpus = {
        name: count for name, row in by_name.items() if (count := sum(n for _, n in _whole_gpus(row.gres)))
    }
    if max(gpus.values(), default=0) > MAX_GPUS_PER_NODE:
        raise Unavailable(f"Slurm gives a node more than {MAX_GPUS_PER_NODE:,} GPUs. Check its `Gres`")
    for row in rows:
        partitions.setdefault(row.partition, []).extend([row.name] if row.name in gpus else [])
    layout = Layout(
        {name: tuple(nodes) for name, nodes in partitions.items()}, stewardship, gpus, terms, contested
    )
    layout = earlier if earlier is not None and earlier == layout else layout
    nodes = {}
    for name in gpus:
        row = by_name[name].reopened() if name in closed else by_name[name]
        cpus, memory_mib = terms.usable.get(name, (row.cpus, row.memory))
        steady = row._replace(gres_used="", cpus=str(cpus), memory=str(memory_mib))
        nodes[name] = _node(steady, name in layout.managed_nodes, reserved.get(name))
    return Inventory(layout, nodes, by_name)


@lru_cache(maxsize=16384)
def _node(row: NodeRow, is_managed: bool, reservation: str | None) -> Node:
    gpus = _whole_gpus(row.gres)
    state, reason = _condition(row, reservation)
    if len(gpus) > 1 and not reason:
        reason = f"its GPUs are of several types, and all count as {gpus[0][0]}"
    return Node(
        name=row.name,
        gpu_type=(gpus[0][0] or UNTYPED).lower(),
        gpu_ids=tuple(f"{row.name}/{index}" for index in range(sum(count for _, count in gpus))),
        millicpus=whole_number(row.cpus) * 1000,
        memory_mib=whole_number(row.memory),
        state=state,
        reason=reason,
        is_managed=is_managed,
    )


def _condition(row: NodeRow, reservation: str | None) -> tuple[NodeState, str]:
    flags, reason = row.flags, "" if row.reason == "none" else row.reason
    if flags & _BROKEN or ("drain" in flags and not flags & _BUSY):
        return NodeState.DOWN, reason
    if not row.responds:
        return NodeState.UNKNOWN, "Slurm has not heard from it"
    if "drain" in flags:
        return NodeState.DRAINING, reason
    if reservation is not None:
        return NodeState.SPARE, f"in Slurm's reservation {reservation}"
    return NodeState.READY, ""


def _whole_gpus(gres: str) -> list[tuple[str | None, int]]:
    return [(name, count) for name, count in parse_gres(gres) if count and not _MIG_SLICE.search(name or "")]


@lru_cache(maxsize=16384)
def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(socket.gethostbyname(address)).is_loopback
    except (OSError, ValueError):
        return False
