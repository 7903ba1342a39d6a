"""What a monitor and its probe are told when they start, and what the probe answers."""

from pathlib import Path

from msgspec import Struct

from gpupool.domain.wire.readings import GpuReading, check_each_once


class SlurmNode(Struct, frozen=True, tag=True):
    name: str
    runs_folder: str


class OneMachine(Struct, frozen=True, tag=True):
    records_folder: str
    """The launcher's."""


class Plan(Struct, frozen=True):
    version: str
    folder: str
    place: SlurmNode | OneMachine
    exporter_url: str | None


class Answer(Struct, frozen=True, kw_only=True):
    """What the GPUs did since the answer before it."""

    gpus: tuple[GpuReading, ...] = ()
    problem: str | None = None
    has_no_driver: bool = False
    cpu_s: float = 0.0
    """All that the probe has used."""

    def __post_init__(self) -> None:
        # What the control plane would refuse must not reach the buffer, where it would hold up the rest.
        check_each_once(self.gpus)


class MonitorFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.buffer = root / "buffer"
        self.monitor_lock = root / "monitor.lock"
        self.probe_lock = root / "probe.lock"
        self.plan = root / "plan.json"
        """On one machine. The control plane holds a lock on it for as long as it lives."""
        self.log = root / "monitor.log"
