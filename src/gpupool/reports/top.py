"""Every GPU, for a terminal of any width."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIXES
from gpupool.domain.views.telemetry import GpuSnapshot, LiveGpu
from gpupool.reports.tables import printable
from gpupool.reports.wording import UNKNOWN, counted

_GAP = "  "
_SHORT_NAME = 14
_LONG_NAME = 40
_STYLES = {"idle": "bold yellow", "down": "red", "unknown": "red", "standby": "cyan", "free": "dim"}
_STATE_WORDS = {"idle": "held and idle", "standby": "on standby"}


class _Column(NamedTuple):
    heading: str
    write: Callable[[LiveGpu], str]
    is_number: bool = False


def top_lines(snapshot: GpuSnapshot, width: int | None) -> list[Text]:
    """The table, a line for each GPU. With no `width`, nothing is cut short or left out."""
    if not snapshot.gpus:
        return []
    written = {column: [printable(column.write(gpu)) for gpu in snapshot.gpus] for column in _COLUMNS}
    widths = {
        column: max(len(column.heading), *map(cell_len, cells))
        for column, cells in written.items()
        if any(cells) or column.heading not in _DISPENSABLE
    }
    if width is not None:
        _fit(widths, width)
    lines = [_line([column.heading for column in widths], widths, "bold")]
    for number, gpu in enumerate(snapshot.gpus):
        style = "bold red" if gpu.has_stranger else _STYLES.get(gpu.state, "")
        lines.append(_line([written[column][number] for column in widths], widths, style))
    return lines


def summary(snapshot: GpuSnapshot) -> Text:
    line = Text(counted(snapshot.total, "virtual GPU" if snapshot.virtual else "GPU") + ": ")
    parts = [
        Text(f"{count:,} {_STATE_WORDS.get(state, state)}", _STYLES.get(state, ""))
        for state, count in snapshot.states.items()
        if count
    ]
    line += Text(", ").join(parts)
    if snapshot.power_w is not None:
        of = "" if snapshot.metered_gpus == snapshot.total else f" on {snapshot.metered_gpus:,} of them"
        line.append(f"; {snapshot.power_w / 1000:,.2f} kW{of}")
    return line.append("; they have no readings") if snapshot.virtual else line


def _fit(widths: dict[_Column, int], width: int) -> None:
    """Long names are cut first, then columns go. Whatever room that leaves returns to the names."""

    def spare() -> int:
        return width - sum(widths.values()) - len(_GAP) * (len(widths) - 1)

    wanted = {column: min(size, _LONG_NAME) for column, size in widths.items() if column.heading in _NAMES}
    widths.update({column: min(size, _SHORT_NAME) for column, size in wanted.items()})
    for column in _by_dispensability(widths):
        if spare() < 0:
            del widths[column]
    for column, size in wanted.items():
        if column in widths:
            widths[column] = min(size, widths[column] + max(0, spare()))


def _by_dispensability(widths: dict[_Column, int]) -> Iterator[_Column]:
    by_heading = {column.heading: column for column in widths}
    return (by_heading[heading] for heading in _DISPENSABLE if heading in by_heading)


def _line(cells: Sequence[str], widths: dict[_Column, int], style: str) -> Text:
    fitted = (
        cell.rjust(size) if column.is_number else _cut(cell, size, keeps_end=column.heading == "NODE")
        for cell, (column, size) in zip(cells, widths.items(), strict=True)
    )
    return Text(_GAP.join(fitted).rstrip(), style, no_wrap=True, overflow="crop")


def _cut(name: str, size: int, keeps_end: bool) -> str:
    """Nodes differ in how their names end."""
    if cell_len(name) > size:
        text = Text("…" + name[1 - size :] if keeps_end else name)
        text.truncate(size, overflow="ellipsis")
        name = text.plain
    return name + " " * (size - cell_len(name))


def _state(gpu: LiveGpu) -> str:
    state = gpu.state if gpu.idle_seconds is None else f"idle {_lapse(gpu.idle_seconds)}"
    return f"{state} STRANGER" if gpu.has_stranger else state


def _holder(gpu: LiveGpu) -> str:
    if gpu.workload_id and gpu.workload_id.startswith(FOREIGN_PREFIXES):
        return f"{gpu.workload_id} {gpu.workload}"
    return gpu.workload or "-"


def _lapse(seconds: float) -> str:
    minutes = int(seconds // 60)
    if minutes < 60:
        return f"{minutes}m" if minutes else f"{int(seconds)}s"
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes < 48 * 60 else f"{minutes // (24 * 60)}d"


def _share(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def _amount(amount: float | None, unit: str) -> str:
    return UNKNOWN if amount is None else f"{amount:.0f}{unit}"


def _memory(gpu: LiveGpu) -> str:
    if gpu.memory_used_bytes is None:
        return UNKNOWN
    of = "" if gpu.memory_total_bytes is None else f"/{gpu.memory_total_bytes / 2**30:.0f}"
    return f"{gpu.memory_used_bytes / 2**30:.1f}{of}G"


def _gpu_type(gpu: LiveGpu) -> str:
    return gpu.gpu_type + (" (virtual)" if gpu.virtual and gpu.gpu_type != "virtual" else "")


def _processes(gpu: LiveGpu) -> str:
    processes = gpu.processes or []
    listed = ", ".join(f"{one.name or UNKNOWN}[{one.pid}]" for one in processes[:3])
    return listed + (f" and {len(processes) - 3} more" if len(processes) > 3 else "")


_COLUMNS = (
    _Column("NODE", lambda gpu: gpu.node),
    _Column("GPU", lambda gpu: str(gpu.index), True),
    _Column("TYPE", _gpu_type),
    _Column("STATE", _state),
    _Column("HELD BY", _holder),
    _Column("PROJECT", lambda gpu: gpu.project or ""),
    _Column("USER", lambda gpu: gpu.user or ""),
    _Column("GUARANTEE", lambda gpu: gpu.guarantee or ""),
    _Column("UTIL", lambda gpu: _share(gpu.utilization), True),
    _Column("SM", lambda gpu: _share(gpu.sm_activity), True),
    _Column("MEMORY", _memory, True),
    _Column("POWER", lambda gpu: _amount(gpu.power_w, "W"), True),
    _Column("TEMP", lambda gpu: _amount(gpu.temperature_c, "C"), True),
    _Column("AGE", lambda gpu: "" if gpu.age_seconds is None else _lapse(gpu.age_seconds), True),
    _Column("PROCESSES", _processes),
)
_NAMES = ("NODE", "TYPE", "HELD BY", "PROJECT", "USER", "GUARANTEE", "PROCESSES")
_DISPENSABLE = ("PROCESSES", "PROJECT", "TYPE", "USER", "AGE", "TEMP", "GUARANTEE", "SM", "POWER", "MEMORY")
"""In the order that they go."""
