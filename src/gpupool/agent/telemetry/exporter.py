"""This node's GPUs as its dcgm-exporter tells of them. It knows no processes."""

import http.client
import re
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

from gpupool.agent.telemetry.energy import MOST_W, RefreshedCounter, within
from gpupool.agent.telemetry.exporter_page import ExportedGpu, parse_page
from gpupool.agent.telemetry.numbering import Numbering, Slot
from gpupool.agent.telemetry.plan import Answer
from gpupool.domain.wire.readings import MAX_GPUS, GpuReading

MAX_PAGE_BYTES = 4 * 1024 * 1024
STALE_S = 120.0
DRIVERS_GPUS = Path("/proc/driver/nvidia/gpus")
_TIMEOUT_S = 3.0
_ENERGY = "DEV_TOTAL_ENERGY_CONSUMPTION"


class Exporter:
    def __init__(self, url: str, numbering: Numbering) -> None:
        self._url, self._numbering = url, numbering
        self._page: bytes | None = None
        self._gpus: dict[str, ExportedGpu] = {}
        self._minors: dict[str, int] = {}
        self._counters: dict[str, RefreshedCounter] = {}
        self._changed_s: dict[str, float] = {}

    def read(self) -> Answer:
        try:
            if (page := _fetch(self._url)) != self._page:
                self._take_in(page)
        except (OSError, ValueError, http.client.HTTPException) as error:
            self._counters = {}
            cause = ascii(getattr(error, "strerror", None) or str(error) or type(error).__name__)[1:-1]
            return Answer(problem=f"cannot read dcgm-exporter at {self._url}: {cause}"[:255])
        indices = self._indices()
        return Answer(gpus=tuple(self._reading(uuid, indices.get(uuid)) for uuid in self._gpus))

    def _take_in(self, page: bytes) -> None:
        gpus = parse_page(page.decode(errors="replace"))
        if not 0 < len(gpus) <= MAX_GPUS:
            raise ValueError(f"its page shows {len(gpus)} GPUs with a UUID")
        if gpus.keys() != self._gpus.keys():
            self._minors = _minors_by_uuid()
        self._changed_s = {
            uuid: self._changed_s[uuid] if gpu == self._gpus.get(uuid) else time.monotonic()
            for uuid, gpu in gpus.items()
        }
        self._page, self._gpus = page, gpus

    def _indices(self) -> Mapping[str, int | None]:
        # The page's `device` label only repeats `gpu`, so the driver is asked wherever it is in sight.
        slots = {
            uuid: Slot(gpu.position, self._minors.get(uuid) if self._minors else gpu.position, gpu.has_mig)
            for uuid, gpu in self._gpus.items()
            if gpu.position is not None and gpu.position < MAX_GPUS
        }
        if len({slot.position for slot in slots.values()}) < len(slots):
            return {}
        return dict(zip(slots, self._numbering(list(slots.values())), strict=True))

    def _reading(self, uuid: str, index: int | None) -> GpuReading:
        gpu, now_s = self._gpus[uuid], time.monotonic()
        figures, name = gpu.figures, gpu.name and gpu.name[:255]
        # Energy and power always move. Without them, an idle GPU cannot be told from a frozen exporter.
        if now_s - self._changed_s[uuid] > STALE_S:
            self._counters.pop(uuid, None)
            problem = f"dcgm-exporter has shown the same figures for more than {STALE_S:g} s"
            return GpuReading(uuid=uuid, index=index, name=name, problem=problem)
        power_w = within(figures.get("DEV_POWER_USAGE"), MOST_W)
        utilization = within(figures.get("DEV_GPU_UTIL"), 100, per=100)
        counter = self._counters.setdefault(uuid, RefreshedCounter())
        return GpuReading(
            uuid=uuid,
            index=index,
            name=name,
            utilization=within(figures.get("PROF_GR_ENGINE_ACTIVE"), 1)
            if utilization is None
            else utilization,
            sm_activity=within(figures.get("PROF_SM_ACTIVE"), 1),
            memory_used_bytes=gpu.memory_bytes("DEV_FB_USED"),
            memory_total_bytes=gpu.memory_total_bytes,
            power_w=power_w,
            energy_mj=counter.taken_mj(figures.get(_ENERGY), power_w, now_s),
            temperature_c=within(figures.get("DEV_GPU_TEMP"), 1000),
        )


def _fetch(url: str) -> bytes:
    """`http.client` knows no proxies and follows no redirects. The monitor's deadline ends a trickle."""
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    with closing(kind(parts.netloc, timeout=_TIMEOUT_S)) as connection:
        connection.request("GET", parts.path + (f"?{parts.query}" if parts.query else ""))
        with connection.getresponse() as answer:
            if answer.status != http.client.OK:
                raise ValueError(f"it answers with status {answer.status}")
            page = b"" if (answer.length or 0) > MAX_PAGE_BYTES else answer.read(MAX_PAGE_BYTES + 1)
            if max(answer.length or 0, len(page)) > MAX_PAGE_BYTES:
                raise ValueError(f"its page has more than {MAX_PAGE_BYTES:,} bytes")
            if answer.length:
                raise ValueError("its page was cut short")
    return page


def _minors_by_uuid() -> dict[str, int]:
    minors = {}
    for path in DRIVERS_GPUS.glob("*/information"):
        with suppress(OSError):
            facts = path.read_text(errors="replace")
            uuid, minor = re.search(r"GPU UUID:\s*(\S+)", facts), re.search(r"Device Minor:\s*(\d+)", facts)
            if uuid and minor:
                minors[uuid[1]] = int(minor[1])
    return minors
