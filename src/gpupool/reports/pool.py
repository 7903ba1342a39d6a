"""The pool and its nodes, for a terminal."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Group, RenderableType

from gpupool.domain.event import POOL_ACTOR
from gpupool.domain.units import count_of
from gpupool.domain.views.pool import ClusterInfo, EventInfo, GpuInfo, NodeInfo, PoolStatus
from gpupool.reports.long_table import long_table
from gpupool.reports.tables import cell, facts, state_cell, table

_ISOLATION = {
    "enforced": "enforced: a run cannot open other GPUs",
    "advisory": "advisory: runs are told their GPUs by CUDA_VISIBLE_DEVICES alone",
}
_MODES = {
    "read_only": "only watched",
    "observe": "managed, with evictions only reported",
    "enforce": "managed",
    "leaving": "being left",
}


def status_page(status: PoolStatus) -> RenderableType:
    gpus = count_of(status.gpus, "virtual GPU" if status.virtual else "GPU")
    gpus += f" on {count_of(status.nodes, 'node')}"
    split = f"{status.gpus_used} used, {status.gpus_standby} on standby, {status.gpus_free} free"
    split += f", {status.gpus_unavailable} unavailable" if status.gpus_unavailable else ""
    work = f"{count_of(status.running_jobs, 'job')} running, {status.waiting_jobs} waiting"
    parts: list[RenderableType] = [
        facts(
            [
                (
                    "pool",
                    f"{status.name} ({status.engine} engine, {'shared' if status.shared else 'single-user'})",
                ),
                ("gpus", f"{gpus}: {split}"),
                ("work", f"{work}, {count_of(status.endpoints, 'endpoint')}"),
                ("slurm", status.cluster and _cluster_line(status.cluster)),
                ("isolation", _ISOLATION.get(status.isolation, status.isolation)),
                ("api", f"{status.url} (pid {status.pid})"),
                ("database", status.database),
                ("gateway", status.gateway_url),
                *((f"gateway {one.name}", one.url or "not connected") for one in status.further_gateways),
            ]
        )
    ]
    if status.guarantees:
        guarantees = [(one.name, one.project, one.gpus, one.in_use) for one in status.guarantees]
        parts += ["", table(("guarantee", "project", "gpus", "in use"), guarantees, {"gpus", "in use"})]
    if status.teams:
        headings = ("team", "type", "quota", "limit", "in use", "borrowed")
        teams = [
            (one.name, one.gpu_type, one.quota, one.limit, one.in_use, one.borrowed) for one in status.teams
        ]
        parts += ["", table(headings, teams, headings[2:])]
    return Group(*parts)


def _cluster_line(cluster: ClusterInfo) -> str:
    where = f" in {', '.join(cluster.partitions)}" if cluster.partitions else ""
    plain = f"{count_of(cluster.running_jobs, 'plain job')} running, {cluster.waiting_jobs} waiting"
    return f"{_MODES.get(cluster.mode, cluster.mode)}{where}; {plain}"


def node_table(nodes: Sequence[NodeInfo]) -> RenderableType:
    rows = [
        (
            node.name,
            state_cell(node.state),
            node.health,
            node.gpu_type + (" (virtual)" if node.virtual and node.gpu_type != "virtual" else ""),
            node.gpus,
            node.gpus_free,
            "; ".join(filter(None, [node.reason, _holders(node.devices)])),
        )
        for node in nodes
    ]
    return long_table(("name", "state", "health", "type", "gpus", "free", "held by"), rows, {"gpus", "free"})


def _holders(devices: Sequence[GpuInfo]) -> str:
    held = []
    for (workload, guarantee), group in groupby(devices, lambda device: (device.workload, device.guarantee)):
        if workload or guarantee:
            within = f" in {guarantee}" if guarantee else ""
            held.append(
                f"{workload or 'standby'}{within} [{','.join(str(device.index) for device in group)}]"
            )
    return ", ".join(held)


def event_line(event: EventInfo) -> str:
    by = "" if event.actor == POOL_ACTOR else f" [{event.actor}]"
    return cell(f"{cell(event.time)}  {event.kind:<10} {event.subject}: {event.message}{by}").plain
