"""What this node's PCI bus, fabric ports and boot disk show without the driver."""

import os
import re
from pathlib import Path

from gpupool.domain.specs.health import Expected
from gpupool.domain.units import count_of
from gpupool.health.disks import check_disk
from gpupool.health.examination import Check, Symptom, not_run
from gpupool.health.kernel_messages import pci_address
from gpupool.health.ports import Port, check_ports

_NVIDIA = "0x10de"
_DISPLAY_CLASSES = ("0x0300", "0x0302")
_NO_ANSWER = b"\xff\xff"


def gpus_on_bus(root: Path) -> list[Path]:
    return [
        device
        for device in sorted(root.glob("sys/bus/pci/devices/*"))
        if _text(device / "vendor") == _NVIDIA and _text(device / "class").startswith(_DISPLAY_CLASSES)
    ]


def check_bus(devices: list[Path]) -> Check:
    """The kernel remembers a device that has fallen off, but reads nothing but ones from it."""
    symptoms = [
        Symptom("gpu-lost", pci_address(device.name), ["it does not answer on the PCI bus"])
        for device in devices
        if _bytes(device / "config").startswith(_NO_ANSWER)
    ]
    return Check("PCI bus", count_of(len(devices), "GPU"), symptoms)


def check_fabric_ports(root: Path, expected: Expected) -> Check:
    ports = [_port(folder) for folder in sorted(root.glob("sys/class/infiniband/*/ports/*"))]
    if not ports and not expected.ports:
        return not_run("fabric ports", "the node has no InfiniBand or RoCE ports")
    return check_ports(ports, expected)


def check_boot_disk(root: Path) -> Check:
    disk = os.statvfs(root)
    used = disk.f_blocks - disk.f_bfree
    # As df counts: what is kept for root is not free.
    used_share = used / max(1, used + disk.f_bavail)
    return check_disk(str(root), used_share, (disk.f_files - disk.f_ffree) / max(1, disk.f_files))


def _port(folder: Path) -> Port:
    adapter = folder.parents[1].name
    state, physical = (_text(folder / name).partition(": ")[2] for name in ("state", "phys_state"))
    rate = re.match(r"\d+(\.\d+)?", _text(folder / "rate"))
    name = adapter if folder.name == "1" else f"{adapter}/{folder.name}"
    return Port(name, state or "unknown", physical or "unknown", float(rate[0]) if rate else 0)


def _bytes(path: Path) -> bytes:
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(64)
    except OSError:
        return b""


def _text(path: Path) -> str:
    return _bytes(path).decode(errors="replace").strip()
