"""Prints this machine's GPUs as JSON. It is a process of its own because any NVML call can hang for good."""

import json
import sys
from collections.abc import Callable
from typing import Any

import pynvml

_UNKNOWN = (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
_CAUSES = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: "NVIDIA's library libnvidia-ml.so.1 is not installed",
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "the NVIDIA driver is not loaded",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "the NVIDIA driver and its library differ in version",
}


def cause_of(error: Any) -> str:
    """Why NVML did not start."""
    return _CAUSES.get(error.value, f"NVML failed ({error})")


def text_of(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _optional(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except pynvml.NVMLError as error:
        if error.value in _UNKNOWN:
            return None
        raise


def _describe(index: int) -> dict[str, object]:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        pci = pynvml.nvmlDeviceGetPciInfo(handle)
        return {
            "index": index,
            "uuid": text_of(pynvml.nvmlDeviceGetUUID(handle)),
            "name": text_of(pynvml.nvmlDeviceGetName(handle)),
            "pci_address": [pci.domain, pci.bus, pci.device],
            "minor": _optional(lambda: pynvml.nvmlDeviceGetMinorNumber(handle)),
            "has_mig": (has_mig := bool(_optional(lambda: pynvml.nvmlDeviceGetMigMode(handle)[0]))),
            # With MIG on, this query takes privilege.
            "memory_bytes": 0 if has_mig else _optional(lambda: pynvml.nvmlDeviceGetMemoryInfo(handle).total),
        }
    except pynvml.NVMLError as error:
        return {"index": index, "error": str(error)}


def main() -> None:
    try:
        pynvml.nvmlInit()
        gpus = [_describe(index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError as error:
        sys.exit(cause_of(error))
    # The driver's library may have printed half a line.
    print(f"\n{json.dumps(gpus)}")


if __name__ == "__main__":
    main()
