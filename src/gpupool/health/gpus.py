"""Judges the GPUs' state at one moment, whoever read it."""

from collections.abc import Callable, Iterator, Sequence

from gpupool.domain.specs.health import Expected
from gpupool.domain.units import count_of
from gpupool.health.examination import Check, Symptom, not_run
from gpupool.health.gpu_state import (
    HARDWARE_SLOWDOWN,
    HARDWARE_THERMAL,
    POWER_BRAKE,
    SOFTWARE_THERMAL,
    GpuState,
    recovery_rule,
)
from gpupool.health.profiles import Profiles, board_of

_MOST_RETIRED_PAGES = 62

_Seen = Iterator[tuple[str, str]]
"""Rules, each with its evidence."""


def check_gpus(
    gpus: Sequence[GpuState], in_node: int | None, profiles: Profiles, at_least: int = 0
) -> list[Check]:
    """Only the checks that there are readings for. `in_node` is None where that number is unknown."""
    model = next((gpu.model for gpu in gpus if gpu.model), None)
    expected = _completed(profiles.expected(model), model, in_node or max(at_least, len(gpus)))
    checks = [_inventory(gpus, in_node, expected)]
    for name, (readings, judge) in _CHECKS.items():
        read = [gpu for gpu in gpus if any(getattr(gpu, reading) is not None for reading in readings)]
        symptoms = [Symptom(rule, gpu.subject, [why]) for gpu in read for rule, why in judge(gpu, expected)]
        if read and name in _AGAINST_PROFILE and getattr(expected, readings[0]) is None:
            checks.append(not_run(name, f"health.expect does not say how many `{readings[0]}` are right"))
        elif read:
            checks.append(Check(name, count_of(len(read), "GPU"), symptoms))
    return [one for one in checks if one is not None]


def _completed(expected: Expected, model: str | None, gpus: int) -> Expected:
    """A machine with one GPU of a board rightly has no links, and a cloud may give it fewer lanes."""
    if gpus < 2 or (board := board_of(model)) is None:
        return expected
    usual = {"nvlinks": board.nvlinks, "pcie_lanes": board.pcie_lanes}
    return expected.model_copy(
        update={key: one for key, one in usual.items() if getattr(expected, key) is None}
    )


def _inventory(gpus: Sequence[GpuState], in_node: int | None, expected: Expected) -> Check | None:
    symptoms = [Symptom("gpu-lost", gpu.subject, [gpu.lost]) for gpu in gpus if gpu.lost]
    if in_node is None:
        return Check("GPUs", count_of(len(gpus), "GPU"), symptoms) if symptoms else None
    if expected.gpus is None:
        return Check("GPUs", f"{in_node} found; health.expect does not say how many are right", symptoms)
    if in_node < expected.gpus:
        symptoms.append(Symptom("gpu-missing", "GPUs", [f"the driver has {in_node} of {expected.gpus}"]))
    return Check("GPUs", f"{in_node} of {expected.gpus} found", symptoms)


def _recovery(gpu: GpuState, _: Expected) -> _Seen:
    if rule := recovery_rule(gpu.recovery_action or 0):
        yield rule, f"its recovery action is {gpu.recovery_action:#x}"
    if gpu.last_xid:
        yield "past-xid", f"its last Xid was {gpu.last_xid}"


def _memory(gpu: GpuState, _: Expected) -> _Seen:
    if gpu.has_repair_failed:
        yield "memory-unrepairable", "a row could not be remapped, or other memory not be repaired"
    elif gpu.is_sram_worn:
        yield "memory-unrepairable", "its SRAM is past the limit for uncorrectable errors"
    elif (gpu.retired_pages or 0) > _MOST_RETIRED_PAGES:
        yield "memory-unrepairable", f"{gpu.retired_pages} pages are retired, and no more can be"
    if gpu.is_repair_pending:
        yield "memory-repair-pending", "a row, page, channel or TPC is marked for repair"
    if gpu.uncorrected_errors:
        yield "memory-errors", count_of(gpu.uncorrected_errors, "uncorrectable error")


def _clocks(gpu: GpuState, _: Expected) -> _Seen:
    events = gpu.clock_events or 0
    if events & POWER_BRAKE:
        yield "power-brake", "the power brake is on"
    elif events & (HARDWARE_THERMAL | HARDWARE_SLOWDOWN):
        yield (
            "hardware-slowdown",
            f"the hardware's {'thermal ' * bool(events & HARDWARE_THERMAL)}slowdown is on",
        )
    elif events & SOFTWARE_THERMAL:
        yield "running-hot", "the driver's thermal slowdown is on"


def _nvlinks(gpu: GpuState, expected: Expected) -> _Seen:
    if gpu.nvlinks is not None and gpu.nvlinks < (expected.nvlinks or 0):
        yield "nvlink-down", f"{gpu.nvlinks} of {expected.nvlinks} links are active"


def _fabric(gpu: GpuState, _: Expected) -> _Seen:
    if gpu.fabric_trouble:
        yield "fabric-not-ready", gpu.fabric_trouble


def _pcie(gpu: GpuState, expected: Expected) -> _Seen:
    if gpu.pcie_lanes is not None and gpu.pcie_lanes < (expected.pcie_lanes or 0):
        yield "pcie-narrow", f"it has {gpu.pcie_lanes} of {expected.pcie_lanes} lanes"


_MEMORY = ("is_repair_pending", "has_repair_failed", "is_sram_worn", "retired_pages", "uncorrected_errors")
_CHECKS: dict[str, tuple[Sequence[str], Callable[[GpuState, Expected], _Seen]]] = {
    "recovery": (("recovery_action", "last_xid"), _recovery),
    "memory": (_MEMORY, _memory),
    "throttling": (("clock_events",), _clocks),
    "NVLink": (("nvlinks",), _nvlinks),
    "fabric": (("fabric_trouble",), _fabric),
    "PCIe": (("pcie_lanes",), _pcie),
}
_AGAINST_PROFILE = ("NVLink", "PCIe")
