"""One GPU through NVML. Each call can fail by itself, and then only its figure is unknown."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pynvml

from gpupool.agent.telemetry.energy import MOST_W, Counter, within
from gpupool.agent.telemetry.numbering import Slot
from gpupool.agent.telemetry.tracing import Tracer
from gpupool.domain.wire.readings import MAX_PROCESSES, GpuProcess, GpuReading
from gpupool.engines.local.nvml_query import text_of

_TOO_OLD = (pynvml.NVML_ERROR_FUNCTION_NOT_FOUND, pynvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH)
_NOT_OFFERED = (*_TOO_OLD, pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_NO_PERMISSION)
_FAULTS = {
    pynvml.NVML_ERROR_GPU_IS_LOST: "the GPU is lost, and the node needs a reboot",
    pynvml.NVML_ERROR_RESET_REQUIRED: "the GPU needs a reset",
}
_MIG_CHECK_S = 60.0


class NvmlGpu:
    def __init__(self, position: int, tracer: Tracer) -> None:
        """Raises `NVMLError` if the GPU does not tell who it is."""
        self._handle = handle = pynvml.nvmlDeviceGetHandleByIndex(position)
        self._uuid = text_of(pynvml.nvmlDeviceGetUUID(handle))
        self._tracer = tracer
        self._errors: list[Any] = []
        name = self._ask(pynvml.nvmlDeviceGetName)
        self._name = None if name is None else text_of(name)
        self.slot = Slot(position, self._ask(pynvml.nvmlDeviceGetMinorNumber), self._has_mig())
        self._mig_due_s = time.monotonic() + _MIG_CHECK_S
        self._energy = Counter()
        self._sm_activity = _SmActivity() if self._offers_gpm() else None
        # Newest first. Only the newer memory query leaves out what the driver reserves.
        self._memory_calls = [
            partial(pynvml.nvmlDeviceGetMemoryInfo, version=pynvml.nvmlMemory_v2),
            pynvml.nvmlDeviceGetMemoryInfo,
        ]
        self._temperature_calls = _in_binding("nvmlDeviceGetTemperature", "V", "")
        self._process_calls = _in_binding("nvmlDeviceGetComputeRunningProcesses", "_v3", "_v2")

    def read(self, index: int | None) -> GpuReading:
        self._errors = []
        if time.monotonic() >= self._mig_due_s:
            self.slot = self.slot._replace(has_mig=self._has_mig())
            self._mig_due_s = time.monotonic() + _MIG_CHECK_S
        rates = self._ask(pynvml.nvmlDeviceGetUtilizationRates)
        memory = self._ask_newest(self._memory_calls)
        power_w = within(self._ask(pynvml.nvmlDeviceGetPowerUsage), 1000 * MOST_W, per=1000)
        counted_mj = self._ask(pynvml.nvmlDeviceGetTotalEnergyConsumption)
        figures: dict[str, Any] = {
            "utilization": rates and within(rates.gpu, 100, per=100),
            "energy_mj": self._energy.taken_mj(counted_mj, power_w, time.monotonic()),
            "sm_activity": self._ask(self._sm_activity.read) if self._sm_activity else None,
            "memory_used_bytes": memory and _bytes(memory.used),
            "memory_total_bytes": memory and _bytes(memory.total),
            "power_w": power_w,
            "temperature_c": within(
                self._ask_newest(self._temperature_calls, pynvml.NVML_TEMPERATURE_GPU), 1000
            ),
            "processes": self._processes(),
        }
        if self.slot.has_mig:
            # Some drivers answer for the whole GPU, which says nothing of any one slice.
            figures |= {"utilization": None, "sm_activity": None}
        if problem := self._problem(has_figures=any(figure is not None for figure in figures.values())):
            return GpuReading(uuid=self._uuid, index=index, name=self._name, problem=problem)
        return GpuReading(uuid=self._uuid, index=index, name=self._name, **figures)

    def _problem(self, has_figures: bool) -> str | None:
        for error in self._errors:
            if error.value in _FAULTS:
                return _FAULTS[error.value]
        return f"the GPU cannot be read ({self._errors[0]})" if self._errors and not has_figures else None

    def _processes(self) -> tuple[GpuProcess, ...] | None:
        if (listed := self._ask_newest(self._process_calls)) is None:
            return None
        # A process is listed once for each MIG slice that it uses.
        memory: dict[int, int | None] = {}
        for process in listed:
            size, earlier = _bytes(process.usedGpuMemory), memory.get(process.pid)
            memory[process.pid] = earlier if size is None else size + (earlier or 0)
        largest = sorted(memory, key=lambda pid: -(memory[pid] or 0))[:MAX_PROCESSES]
        return tuple(self._tracer.trace(pid, memory[pid]) for pid in largest)

    def _has_mig(self) -> bool:
        modes = self._ask(pynvml.nvmlDeviceGetMigMode)
        return bool(modes and modes[0])

    def _offers_gpm(self) -> bool:
        support = self._ask(pynvml.nvmlGpmQueryDeviceSupport)
        return bool(support and support.isSupportedDevice)

    def _ask(self, call: Callable[..., Any]) -> Any:
        return self._ask_newest([call])

    def _ask_newest(self, calls: list[Callable[..., Any]], *arguments: object) -> Any:
        """None if it fails. Calls that the driver is too old for are taken off the list."""
        while calls:
            try:
                return calls[0](self._handle, *arguments)
            except pynvml.NVMLError as error:
                if error.value not in _NOT_OFFERED:
                    self._errors.append(error.with_traceback(None))
                if error.value not in _TOO_OLD:
                    return None
                del calls[0]
        return None


class _SmActivity:
    """GPM gives the mean between two samples."""

    def __init__(self) -> None:
        self._query = pynvml.c_nvmlGpmMetricsGet_t(version=pynvml.NVML_GPM_METRICS_GET_VERSION, numMetrics=1)
        self._metric = self._query.metrics[0]
        self._metric.metricId = pynvml.NVML_GPM_METRIC_SM_UTIL
        self._samples: list[Any] = []
        self._has_earlier = False

    def read(self, handle: object) -> float | None:
        while len(self._samples) < 2:
            self._samples.append(pynvml.nvmlGpmSampleAlloc())
        self._samples.reverse()
        had_earlier, self._has_earlier = self._has_earlier, False
        pynvml.nvmlGpmSampleGet(handle, self._samples[1])
        self._has_earlier = True
        if not had_earlier:
            return None
        self._query.sample1, self._query.sample2 = self._samples
        pynvml.nvmlGpmMetricsGet(self._query)
        # A full load can read a little over 100.
        share = None if self._metric.nvmlReturn else within(self._metric.value, 110, per=100)
        return share and min(share, 1.0)


def _in_binding(name: str, *suffixes: str) -> list[Callable[..., Any]]:
    return [getattr(pynvml, name + suffix) for suffix in suffixes if hasattr(pynvml, name + suffix)]


def _bytes(size: int | None) -> int | None:
    return size if size is not None and size < 2**50 else None
