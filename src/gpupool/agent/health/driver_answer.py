"""What the process that asks NVML about the GPUs' health answers, and what that shows."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpupool.agent.health.bus import left_behind
from gpupool.health.examination import Check, Symptom, not_run
from gpupool.health.gpu_state import GpuState

if TYPE_CHECKING:
    from gpupool.health.profiles import Profiles

AFRESH = b"!"
"""The question that has the probe start NVML anew, which counts the GPUs only then."""


class Answer(NamedTuple):
    gpus: list[GpuState]
    unread: list[str]
    """Why, for each GPU that could not be read and is not known to be lost."""
    failure: str | None = None
    is_driver_unusable: bool = False
    has_no_library: bool = False


def check_failure(answer: Answer, on_bus: list[Path]) -> Check | None:
    if not answer.failure:
        return None
    if answer.is_driver_unusable and on_bus:
        return Check("driver", answer.failure, [Symptom("driver-unusable", "driver", [answer.failure])])
    return not_run("GPUs", answer.failure, is_essential=True)


def check_answer(answer: Answer, on_bus: list[Path], profiles: "Profiles") -> list[Check]:
    """Of one that is no failure."""
    from gpupool.health.gpus import check_gpus

    count = len(answer.gpus) + len(answer.unread)
    checks = check_gpus(answer.gpus, count, profiles)
    if not answer.unread and not any(gpu.lost for gpu in answer.gpus):
        missing = left_behind(on_bus, [gpu.subject for gpu in answer.gpus])
        checks += [Check("GPUs on the bus", f"{len(missing)} without a driver", missing)] if missing else []
    unread = answer.unread if count else ["the driver has no GPU"]
    return checks + [not_run("GPU readings", why, is_essential=True) for why in unread]
