"""What a node measures of its GPUs. None is unknown, which is never the same as 0."""

from collections.abc import Sequence
from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

MAX_GPUS = 256
MAX_PROCESSES = 64
"""Of one GPU. Those with the most memory are kept."""

_Text = Annotated[str, Meta(max_length=255)]
_Count = Annotated[int, Meta(ge=0, lt=2**53)]
_Share = Annotated[float, Meta(ge=0, le=1)]


class GpuProcess(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pid: _Count
    name: _Text | None = None
    unix_user: _Text | None = None
    memory_bytes: _Count | None = None
    is_traced: bool = False
    """Its origin could be looked up, so an id that is None below means that it has none."""
    run_id: _Text | None = None
    """That of the pool's run that it descends from. On Slurm a job can make this up, but not the next."""
    engine_job_id: _Text | None = None
    """That of the cluster's job that it is in."""


class GpuReading(Struct, frozen=True, kw_only=True, omit_defaults=True):
    uuid: _Text
    index: Annotated[int, Meta(ge=0, lt=MAX_GPUS)] | None = None
    """Its place among the node's GPUs as Slurm counts them. A pool on one machine goes by `uuid`."""
    name: _Text | None = None
    utilization: _Share | None = None
    sm_activity: _Share | None = None
    memory_used_bytes: _Count | None = None
    memory_total_bytes: _Count | None = None
    power_w: Annotated[float, Meta(ge=0, le=100_000)] | None = None
    energy_mj: _Count | None = None
    """Millijoules taken within the reading's interval."""
    temperature_c: Annotated[float, Meta(ge=-100, le=1000)] | None = None
    processes: Annotated[tuple[GpuProcess, ...], Meta(max_length=MAX_PROCESSES)] | None = None
    problem: _Text | None = None
    """Why this GPU could not be read."""


class NodeReading(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It stands for the time from `start_ms` to `end_ms`, by the node's clock. Gaps were not measured."""

    start_ms: _Count
    end_ms: _Count
    source: Literal["nvml", "dcgm-exporter"]
    gpus: Annotated[tuple[GpuReading, ...], Meta(max_length=MAX_GPUS)] = ()
    problem: _Text | None = None
    """Why nothing could be read, such as a driver that hangs."""


def check_each_once(gpus: Sequence[GpuReading]) -> None:
    indices = [gpu.index for gpu in gpus if gpu.index is not None]
    if len(set(indices)) < len(indices) or len({gpu.uuid for gpu in gpus}) < len(gpus):
        raise ValueError("a reading has one GPU twice")


class ReadingSink(Protocol):
    def take(self, node: str, readings: Sequence[NodeReading], has_more: bool) -> float:
        """Oldest first, and perhaps not for the first time. They are safe once this returns.

        `has_more` says that a backlog follows. Returns in how many seconds the next are wanted.
        Raises `Unavailable` if they could not be saved. It may be called from any thread.
        """
