"""The live picture: every GPU, the work, and the traffic."""

from collections.abc import Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIX
from gpupool.domain.views.pool import GpuInfo, NodeInfo, WorkloadInfo
from gpupool.reports.tables import state_cell, table

_COLOURS = {"chat": "black on cyan", "llm": "black on yellow", "vision": "white on magenta"}
_CELL_WIDTH = 14


def picture(
    nodes: Sequence[NodeInfo], workloads: Sequence[WorkloadInfo], last_lines: Mapping[str, str], traffic: str
) -> RenderableType:
    projects = {workload.id: workload.project for workload in workloads}
    grid = Table.grid(padding=(0, 1))
    for node in nodes:
        devices = [one for one in node.devices if not (one.workload_id or "").startswith(FOREIGN_PREFIX)]
        cells = [_cell(node, device, projects.get(device.workload_id or "", "")) for device in devices]
        if cells:
            grid.add_row(Text(f"{node.name} ", style="bold"), *cells)
    rows = [
        (one.name, state_cell(one.state), one.gpus, one.priority, one.reason or _progress(one, last_lines))
        for one in workloads
    ]
    work = table(("name", "state", "gpus", "priority", "latest"), rows, {"gpus"})
    return Group("", grid, Text("[brackets] mark guaranteed GPUs", style="dim"), "", work, "", Text(traffic))


def _cell(node: NodeInfo, device: GpuInfo, project: str) -> Text:
    if node.state in ("down", "testing") and not device.workload:
        return Text(node.state.center(_CELL_WIDTH), style="white on red")
    label = device.workload or ("standby" if device.guarantee else "free")
    label = f"[{label}]" if device.guarantee else label
    return Text(label.center(_CELL_WIDTH), style=_COLOURS.get(project, "white on grey23"))


def _progress(workload: WorkloadInfo, last_lines: Mapping[str, str]) -> str:
    if workload.replicas is None:
        return last_lines.get(workload.name, "")
    return f"{workload.ready_replicas} of {workload.replicas} replicas ready"
