"""Every passive check, once."""

import socket
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from gpupool.agent.health import nvml_states, sysfs
from gpupool.agent.health.deadline import run_within
from gpupool.agent.health.kmsg import check_kernel_log
from gpupool.agent.health.nvml_states import Answer
from gpupool.agent.health.scripts import check_scripts
from gpupool.health.examination import Check, Examination, Symptom, not_run
from gpupool.health.gpus import check_gpus
from gpupool.health.profiles import Profiles


def examine_this_node(root: Path, profiles: Profiles, since_ms: int, timeout_s: float) -> Examination:
    """`root` holds the node's dev, sys and etc."""
    on_bus, answer = sysfs.gpus_on_bus(root), _ask_driver(timeout_s)
    model = next((gpu.model for gpu in answer.gpus if gpu.model), None) if answer else None
    if answer is None:
        silence = f"NVML did not answer within {timeout_s:g} s"
        of_gpus = [Check("driver", silence, [Symptom("driver-hung", "driver", [silence])])]
    else:
        of_gpus = _gpu_checks(answer, bool(on_bus), profiles)
    checks = [
        check_kernel_log(root / "dev/kmsg", since_ms),
        *([sysfs.check_bus(on_bus)] if on_bus else []),
        *of_gpus,
        sysfs.check_fabric_ports(root, profiles.expected(model)),
        sysfs.check_boot_disk(root),
        *check_scripts(root, timeout_s),
    ]
    return Examination(socket.gethostname(), checks)


def _ask_driver(timeout_s: float) -> Answer | None:
    status, lines = run_within([sys.executable, "-P", "-m", nvml_states.__name__], timeout_s)
    # It may have answered, and then hung as it left.
    for line in reversed(lines):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(line, type=Answer)
    return None if status is None else Answer([], [], f"NVML crashed with status {status}")


def _gpu_checks(answer: Answer, has_gpus_on_bus: bool, profiles: Profiles) -> list[Check]:
    if answer.failure and answer.is_driver_unusable and has_gpus_on_bus:
        return [Check("driver", answer.failure, [Symptom("driver-unusable", "driver", [answer.failure])])]
    if answer.failure:
        return [not_run("GPUs", answer.failure, is_essential=True)]
    count = len(answer.gpus) + len(answer.unread)
    checks = check_gpus(answer.gpus, count, profiles)
    unread = answer.unread if count else ["the driver has no GPU"]
    return checks + [not_run("GPU readings", why, is_essential=True) for why in unread]
