"""This node's GPUs through NVIDIA's library, which is started once."""

import logging
import time

import pynvml

from gpupool.agent.telemetry.numbering import Numbering
from gpupool.agent.telemetry.nvml_gpu import NvmlGpu
from gpupool.agent.telemetry.plan import Answer
from gpupool.agent.telemetry.tracing import Tracer
from gpupool.engines.local.nvml_query import cause_of

_TRY_AGAIN_S = 10.0

_log = logging.getLogger(__name__)


class Nvml:
    def __init__(self, numbering: Numbering, tracer: Tracer) -> None:
        self._numbering, self._tracer = numbering, tracer
        self._count: int | None = None
        self._gpus: dict[int, NvmlGpu] = {}
        self._unnamed: set[int] = set()
        self._failure = Answer()
        self._try_due_s = 0.0

    def read(self) -> Answer:
        if len(self._gpus) != self._count and time.monotonic() >= self._try_due_s:
            self._try_due_s = time.monotonic() + _TRY_AGAIN_S
            self._find_gpus()
        if not self._gpus:
            return self._failure
        self._tracer.begin_sample()
        gpus = self._gpus.values()
        indices = self._numbering([gpu.slot for gpu in gpus])
        return Answer(gpus=tuple(gpu.read(index) for gpu, index in zip(gpus, indices, strict=True)))

    def _find_gpus(self) -> None:
        try:
            if self._count is None:
                pynvml.nvmlInit()
                self._count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            is_missing = error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND
            self._failure = Answer(problem=cause_of(error), has_no_driver=is_missing)
            return
        self._failure = Answer(problem="the NVIDIA driver reports no GPU that can be read")
        for position in sorted(set(range(self._count)) - set(self._gpus)):
            try:
                self._gpus[position] = NvmlGpu(position, self._tracer)
            except pynvml.NVMLError as error:
                if position not in self._unnamed:
                    _log.warning("GPU %d does not tell its UUID, and so has no readings: %s", position, error)
                self._unnamed.add(position)
