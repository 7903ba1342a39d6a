"""What this node's fabric ports and boot disk show."""

import os
import re
from pathlib import Path

from gpupool.health.disks import check_disk
from gpupool.health.examination import Check
from gpupool.health.ports import Port


def fabric_ports(root: Path) -> list[Port]:
    return [_port(folder) for folder in sorted(root.glob("sys/class/infiniband/*/ports/*"))]


def check_boot_disk(root: Path) -> Check:
    disk = os.statvfs(root)
    used = disk.f_blocks - disk.f_bfree
    # As df counts: what is kept for root is not free.
    used_share = used / max(1, used + disk.f_bavail)
    return check_disk(str(root), used_share, (disk.f_files - disk.f_ffree) / max(1, disk.f_files))


def _port(folder: Path) -> Port:
    adapter = folder.parents[1].name
    state, physical = (text_of(folder / name).partition(": ")[2] for name in ("state", "phys_state"))
    rate = re.match(r"\d+(\.\d+)?", text_of(folder / "rate"))
    name = adapter if folder.name == "1" else f"{adapter}/{folder.name}"
    downs = text_of(folder / "counters/link_downed")
    gbits, times_down = float(rate[0]) if rate else 0, int(downs) if downs.isdecimal() else None
    return Port(name, state or "unknown", physical or "unknown", gbits, times_down)


def bytes_of(path: Path) -> bytes:
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(64)
    except OSError:
        return b""


def text_of(path: Path) -> str:
    return bytes_of(path).decode(errors="replace").strip()
