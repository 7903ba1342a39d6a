"""NVIDIA's devices on this node's PCI bus, without the driver."""

import os
from collections.abc import Collection
from pathlib import Path

from gpupool.agent.health.sysfs import bytes_of, text_of
from gpupool.domain.units import count_of
from gpupool.health.examination import Check, Symptom
from gpupool.health.kernel_messages import pci_address

_NVIDIA = "0x10de"
_GPU_CLASSES, _SWITCH_CLASS = ("0x0300", "0x0302"), "0x0680"
_NO_ANSWER = b"\xff\xff"


class Bus:
    """It remembers what each device is, since a large node has hundreds."""

    def __init__(self, root: Path) -> None:
        self._folder = root / "sys/bus/pci/devices"
        self._classes: dict[str, str] = {}

    def gpus(self) -> list[Path]:
        return self._devices(_GPU_CLASSES)

    def switches(self) -> list[Path]:
        return self._devices(_SWITCH_CLASS)

    def _devices(self, classes: str | tuple[str, ...]) -> list[Path]:
        names = sorted(os.listdir(self._folder)) if os.access(self._folder, os.R_OK) else []
        self._classes = {
            name: self._classes[name] if name in self._classes else _class_of(self._folder / name)
            for name in names
        }
        return [self._folder / name for name, kind in self._classes.items() if kind.startswith(classes)]


def check_bus(devices: list[Path]) -> Check:
    """The kernel remembers a device that has fallen off, but reads nothing but ones from it."""
    symptoms = [
        Symptom("gpu-lost", pci_address(device.name), ["it does not answer on the PCI bus"])
        for device in devices
        if bytes_of(device / "config").startswith(_NO_ANSWER)
    ]
    return Check("PCI bus", count_of(len(devices), "GPU"), symptoms)


def left_behind(devices: list[Path], listed: Collection[str]) -> list[Symptom]:
    """GPUs that no driver has taken, though NVIDIA's lists others of their model.

    One with a driver may be a guest's, or hidden from a container. One of another model may be too old.
    """
    unlisted = [device for device in devices if pci_address(device.name) not in listed]
    models = {text_of(device / "device") for device in devices if unlisted and device not in unlisted}
    return [
        Symptom("gpu-missing", pci_address(device.name), ["it is on the PCI bus, but has no driver"])
        for device in unlisted
        if text_of(device / "device") in models and not os.path.lexists(device / "driver")
    ]


def _class_of(device: Path) -> str:
    # A virtual function reads as ones when all is well.
    is_nvidias = text_of(device / "vendor") == _NVIDIA and not os.path.lexists(device / "physfn")
    return text_of(device / "class") if is_nvidias else ""
