"""Prints each GPU's state as JSON. It is a process of its own because any NVML call can hang for good."""

import ctypes
from collections.abc import Callable
from typing import Any

import msgspec
import pynvml

from gpupool.agent.health.driver_answer import Answer
from gpupool.engines.local.nvml_query import cause_of, text_of
from gpupool.health.gpu_state import GPU_RESET, GpuState
from gpupool.health.kernel_messages import pci_address

_RECOVERY_FIELD = 230
_RETRY_FIELDS, _CRC_FIELDS = ((161, 162), (52, 59)), ((163,), (38,))
"""Of each link, and as an older GPU has them, of all together."""
_FABRIC_STATES = {1: "not started", 2: "in progress", 3: "completed"}
_NO_DRIVER = (pynvml.NVML_ERROR_DRIVER_NOT_LOADED, pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)


class _Gpu:
    def __init__(self, index: int) -> None:
        self._index, self._errors = index, set[int]()
        self._handle = self._try(lambda: pynvml.nvmlDeviceGetHandleByIndex(index))

    def state(self) -> GpuState | str:
        pci, model = self._ask("PciInfo"), self._ask("Name")
        subject = pci_address(f"{pci.domain:x}:{pci.bus:x}:{pci.device:x}") if pci else f"GPU {self._index}"
        _, _, is_remap_pending, has_remap_failed = self._ask("RemappedRows") or [None] * 4
        sram = self._filled("SramEccErrorStatus", "c_nvmlEccSramErrorStatus_v1_t")
        uuid, mig, links = self._ask("UUID"), self._ask("MigMode"), self._active_links()
        readings: dict[str, Any] = {
            "uuid": uuid and text_of(uuid),
            "has_mig": mig and bool(mig[0]),
            "is_repair_pending": _is_any(
                is_remap_pending, self._ask("RetiredPagesPendingStatus"), *(self._ask("RepairStatus") or ())
            ),
            "has_repair_failed": _is_any(has_remap_failed, self._ask("UnrepairableMemoryFlag_v1")),
            "is_sram_worn": sram and bool(sram.bThresholdExceeded),
            "retired_pages": self._retired_pages(),
            "uncorrected_errors": self._memory_errors(pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
            "corrected_errors": self._memory_errors(pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
            "clock_events": self._clock_events(),
            "nvlinks": None if links is None else len(links),
            "nvlink_retries": self._link_errors(links, *_RETRY_FIELDS) if links else None,
            "nvlink_crc_errors": self._link_errors(links, *_CRC_FIELDS) if links else None,
            "pcie_replays": self._ask("PcieReplayCounter"),
            "fabric_trouble": self._fabric_trouble(),
            "pcie_lanes": self._ask("CurrPcieLinkWidth"),
            "recovery_action": self._recovery_action(),
        }
        if pynvml.NVML_ERROR_GPU_IS_LOST in self._errors:
            return GpuState(subject=subject, lost="NVML says that the GPU is lost")
        if pynvml.NVML_ERROR_RESET_REQUIRED in self._errors:
            readings["recovery_action"] = readings["recovery_action"] or GPU_RESET
        elif model is None:
            return f"{subject}: {', '.join(str(pynvml.NVMLError(code)) for code in sorted(self._errors))}"
        return GpuState(subject=subject, model=model and text_of(model), **readings)

    def _retired_pages(self) -> int | None:
        lists = [self._ask("RetiredPages", cause) for cause in (0, 1)]
        return None if None in lists else sum(map(len, lists))

    def _clock_events(self) -> int | None:
        answers = (self._ask(f"CurrentClocks{name}Reasons") for name in ("Event", "Throttle"))
        return next((int(events) for events in answers if events is not None), None)

    def _memory_errors(self, kind: int) -> Any:
        return self._ask("TotalEccErrors", kind, pynvml.NVML_VOLATILE_ECC)

    def _active_links(self) -> list[int] | None:
        states = [self._ask("NvLinkState", link) for link in range(pynvml.NVML_NVLINK_MAX_LINKS)]
        active = [link for link, state in enumerate(states) if state == pynvml.NVML_FEATURE_ENABLED]
        return None if set(states) == {None} else active

    def _link_errors(self, links: list[int], of_each: tuple[int, ...], of_all: tuple[int, ...]) -> int | None:
        for wanted in ([(field, link) for field in of_each for link in links], list(of_all)):
            fields = self._ask("FieldValues", wanted)
            if fields is not None and not any(field.nvmlReturn for field in fields):
                return sum(map(_count_in, fields))
        return None

    def _fabric_trouble(self) -> str | None:
        fabric = self._filled("GpuFabricInfoV", "c_nvmlGpuFabricInfoV_t")
        fabric = fabric or self._filled("GpuFabricInfo", "c_nvmlGpuFabricInfo_t")
        if fabric is None or (state := _FABRIC_STATES.get(fabric.state)) is None:
            return None
        is_joined = state == "completed" and not fabric.status
        return "" if is_joined else f"its fabric's state is {state}, with the status {fabric.status}"

    def _recovery_action(self) -> int | None:
        fields = self._ask("FieldValues", [_RECOVERY_FIELD])
        return None if fields is None or fields[0].nvmlReturn else int(fields[0].value.uiVal)

    def _filled(self, name: str, structure: str) -> Any:
        if not hasattr(pynvml, structure):
            return None
        answer = getattr(pynvml, structure)()
        return None if self._ask(name, ctypes.byref(answer)) is None else answer

    def _ask(self, name: str, *arguments: object) -> Any:
        """None if it fails, or if the binding or the driver is too old for it."""
        call = getattr(pynvml, f"nvmlDeviceGet{name}", None)
        return (
            None
            if call is None or self._handle is None
            else self._try(lambda: call(self._handle, *arguments))
        )

    def _try(self, call: Callable[[], Any]) -> Any:
        try:
            answer = call()
        except pynvml.NVMLError as error:
            self._errors.add(error.value)
            return None
        # Some calls fill a structure and return nothing.
        return pynvml.NVML_SUCCESS if answer is None else answer


def _count_in(field: Any) -> int:
    is_short = field.valueType == pynvml.NVML_VALUE_TYPE_UNSIGNED_INT
    return int(field.value.uiVal if is_short else field.value.ullVal)


def _is_any(*flags: int | None) -> bool | None:
    return None if set(flags) == {None} else any(flags)


class Driver:
    def __init__(self) -> None:
        self._is_started = False

    def read(self, afresh: bool = False) -> Answer:
        try:
            if afresh and self._is_started:
                self._is_started = False
                pynvml.nvmlShutdown()
            if not self._is_started:
                pynvml.nvmlInit()
                self._is_started = True
            count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            has_no_library = error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND
            return Answer([], [], cause_of(error), error.value in _NO_DRIVER, has_no_library)
        states = [_Gpu(index).state() for index in range(count)]
        unread = [one for one in states if isinstance(one, str)]
        return Answer([one for one in states if not isinstance(one, str)], unread)


if __name__ == "__main__":
    # The driver's library may have printed half a line.
    print(f"\n{msgspec.json.encode(Driver().read()).decode()}")
