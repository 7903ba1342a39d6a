"""From the fields of `nvidia-smi -q`, as text or as XML, to a GPU's state. Their names vary by driver."""

import re
from collections.abc import Mapping

from gpupool.health import gpu_state
from gpupool.health.gpu_state import GpuState
from gpupool.health.kernel_messages import pci_address

ADDRESS = r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7]"

_RECOVERY_ACTIONS = {"none": 0, "reset": 1, "reboot": 2, "drain p2p": 3, "drain and reset": 4}
_UNKNOWN_RECOVERY = 5
_CLOCK_EVENTS = {
    "hw_slowdown": gpu_state.HARDWARE_SLOWDOWN,
    "hw_thermal_slowdown": gpu_state.HARDWARE_THERMAL,
    "hw_power_brake_slowdown": gpu_state.POWER_BRAKE,
    "sw_thermal_slowdown": gpu_state.SOFTWARE_THERMAL,
}


class _Fields:
    def __init__(self, by_path: Mapping[str, str]) -> None:
        self._by_path = by_path

    def all(self, pattern: str) -> list[str]:
        return [value for path, value in self._by_path.items() if re.fullmatch(pattern, path)]

    def text(self, pattern: str) -> str | None:
        return next((value for value in self.all(pattern) if value and value != "N/A"), None)

    def is_any(self, pattern: str) -> bool | None:
        said = {value.lower() for value in self.all(pattern)}
        return True if said & {"yes", "active"} else False if said & {"no", "not active"} else None

    def total(self, pattern: str) -> int | None:
        numbers = [
            int(found[1]) for one in self.all(pattern) if (found := re.fullmatch(r"(\d{1,20})x?", one))
        ]
        return sum(numbers) if numbers else None


def path_of(*names: str) -> str:
    return "/".join(re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_") for name in names)


def state_of(address: str, by_path: Mapping[str, str]) -> GpuState:
    fields = _Fields(by_path)
    values = [value.lower() for value in by_path.values()]
    return GpuState(
        subject=pci_address(address) if re.fullmatch(ADDRESS, address) else address[:100],
        model=fields.text("product_name"),
        lost="nvidia-smi says that the GPU is lost" if any("gpu is lost" in one for one in values) else None,
        recovery_action=gpu_state.GPU_RESET
        if any("requires reset" in one for one in values)
        else _recovery(fields),
        is_repair_pending=fields.is_any(
            "remapped_rows/(remapped_row_)?pending|retired_pages/pending.*|ecc_errors/.*repair_pending"
        ),
        has_repair_failed=fields.is_any("remapped_rows/.*failure.*|ecc_errors/unrepairable_memory"),
        is_sram_worn=fields.is_any("ecc_errors/aggregate/sram_threshold_exceeded"),
        retired_pages=fields.total(r"retired_pages/(\w+/retired_count|(single|double)_bit_ecc)"),
        uncorrected_errors=fields.total(r"ecc_errors/volatile/(.ram_uncorrectable\w*|double_bit/total)"),
        clock_events=_clock_events(fields),
        fabric_trouble=_fabric_trouble(fields),
        pcie_lanes=fields.total(r"pci/\w*gpu_link_info/link_widths?/current\w*"),
    )


def _recovery(fields: _Fields) -> int | None:
    if (action := fields.text("gpu_recovery_action")) is not None:
        if (known := _RECOVERY_ACTIONS.get(action.lower())) is not None:
            return known
        for word, number in (("reboot", gpu_state.NODE_REBOOT), ("reset", gpu_state.GPU_RESET)):
            if word in action.lower():
                return number
        return _UNKNOWN_RECOVERY if "imex" in action.lower() else None
    is_wanted = fields.is_any(r"gpu_reset_status/\w+")
    return None if is_wanted is None else gpu_state.GPU_RESET * is_wanted


def _clock_events(fields: _Fields) -> int | None:
    reasons = r"clocks_(event|throttle)_reasons/(hw_slowdown/|clocks_\w+_reason_)?"
    states = {bit: fields.is_any(reasons + name) for name, bit in _CLOCK_EVENTS.items()}
    return None if set(states.values()) == {None} else sum(bit for bit, is_on in states.items() if is_on)


def _fabric_trouble(fields: _Fields) -> str | None:
    state, status = fields.text("fabric/state"), fields.text("fabric/status")
    if state is None or state.lower() not in ("completed", "in progress", "not started"):
        return None
    is_joined = state.lower() == "completed" and (status or "success").lower() == "success"
    return "" if is_joined else f"its fabric's state is {state}, with the status {status or 'N/A'}"
