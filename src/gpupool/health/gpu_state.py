"""What one GPU says of itself at one moment, whoever read it."""

from dataclasses import dataclass

HARDWARE_SLOWDOWN, SOFTWARE_THERMAL, HARDWARE_THERMAL, POWER_BRAKE = 0x8, 0x20, 0x40, 0x80
GPU_RESET, NODE_REBOOT = 1, 2

_RECOVERY_RULES = {
    **dict.fromkeys((GPU_RESET, 3, 4, 6), "driver-wants-reset"),
    **dict.fromkeys((NODE_REBOOT, 7), "driver-wants-reboot"),
}


@dataclass(frozen=True, kw_only=True)
class GpuState:
    """None is unknown."""

    subject: str
    model: str | None = None
    uuid: str | None = None
    has_mig: bool | None = None
    lost: str | None = None
    """What was said of a GPU that is lost."""
    recovery_action: int | None = None
    """As Xid 154 numbers them."""
    last_xid: int | None = None
    is_repair_pending: bool | None = None
    has_repair_failed: bool | None = None
    is_sram_worn: bool | None = None
    retired_pages: int | None = None
    uncorrected_errors: int | None = None
    """Since the driver was loaded."""
    clock_events: int | None = None
    """NVML's bits."""
    nvlinks: int | None = None
    """Those that are active."""
    fabric_trouble: str | None = None
    """Empty where the GPU has joined its fabric."""
    pcie_lanes: int | None = None
    corrected_errors: int | None = None
    """Like the counters that follow, it says nothing but by how it rises."""
    pcie_replays: int | None = None
    nvlink_retries: int | None = None
    """Replays and recoveries, of all links."""
    nvlink_crc_errors: int | None = None


def recovery_rule(action: int) -> str | None:
    return _RECOVERY_RULES.get(action, "driver-wants-other") if action else None
