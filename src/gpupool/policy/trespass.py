"""Promise 1: which processes on a guarantee's GPU are strangers to it."""

from enum import Enum

from gpupool.domain.units import SECOND_MS
from gpupool.domain.wire.readings import GpuProcess

LEAVING_MS = 30 * SECOND_MS
"""How long after a block has moved in the work that gave way to it may still show."""

_NAME_LENGTH = 15
"""The kernel keeps no more of a process's name."""
_DAEMONS = frozenset(
    name[:_NAME_LENGTH]
    for name in (
        *("nvidia-persistenced", "nvidia-powerd", "nvidia-imex", "nvidia-cuda-mps-control"),
        *("nv-fabricmanager", "nv-hostengine", "dcgm-exporter"),
    )
)
_DAEMON_USERS = ("root", "nvidia-persistenced", "nvidia-dcgm")
_MPS_SERVER = "nvidia-cuda-mps-server"[:_NAME_LENGTH]
"""It runs as its clients' user, and the clients are listed themselves."""


class Origin(Enum):
    GUARANTEE = "the guarantee's own work"
    LIVE_WORK = "other work that is running"
    ENDED_WORK = "other work that has ended, or is stopping"
    OUTSIDE = "no work of the pool or its cluster"


def is_stranger(process: GpuProcess, origin: Origin, block_age_ms: int) -> bool:
    """`block_age_ms` is how long the block had been there when the reading began."""
    if not process.is_traced or origin is Origin.GUARANTEE or _is_drivers(process):
        return False
    return block_age_ms >= (LEAVING_MS if origin is Origin.ENDED_WORK else 0)


def _is_drivers(process: GpuProcess) -> bool:
    name = (process.name or "").rpartition("/")[2][:_NAME_LENGTH]
    return name == _MPS_SERVER or (name in _DAEMONS and process.unix_user in _DAEMON_USERS)
