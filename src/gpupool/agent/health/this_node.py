"""Every passive check, once."""

import socket
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from gpupool.agent.health import nvml_states, sysfs
from gpupool.agent.health.bus import Bus, check_bus
from gpupool.agent.health.driver_answer import Answer, check_answer, check_failure
from gpupool.agent.health.fabric_manager import FabricManager
from gpupool.agent.health.kmsg import check_kernel_log
from gpupool.agent.health.scripts import check_scripts
from gpupool.engines.local.deadline import run_within
from gpupool.health.examination import Check, Examination, Symptom, not_run
from gpupool.health.ports import check_ports
from gpupool.health.profiles import Profiles

_NO_PORTS = not_run("fabric ports", "the node has no InfiniBand or RoCE ports")


def examine_this_node(root: Path, profiles: Profiles, since_ms: int, timeout_s: float) -> Examination:
    """`root` holds the node's dev, sys and etc."""
    bus = Bus(root)
    on_bus, answer = bus.gpus(), _ask_driver(timeout_s)
    model = next((gpu.model for gpu in answer.gpus if gpu.model), None) if answer else None
    if answer is None:
        silence = f"NVML did not answer within {timeout_s:g} s"
        of_gpus = [Check("driver", silence, [Symptom("driver-hung", "driver", [silence])])]
    else:
        failure = check_failure(answer, on_bus)
        of_gpus = [failure] if failure else check_answer(answer, on_bus, profiles)
    ports, expected = sysfs.fabric_ports(root), profiles.expected(model)
    checks = [
        check_kernel_log(root / "dev/kmsg", since_ms),
        *([check_bus(on_bus)] if on_bus else []),
        *of_gpus,
        *([FabricManager(root).check()] if on_bus and bus.switches() else []),
        check_ports(ports, expected) if ports or expected.ports else _NO_PORTS,
        sysfs.check_boot_disk(root),
        *check_scripts(root, timeout_s, {}),
    ]
    return Examination(socket.gethostname(), checks)


def _ask_driver(timeout_s: float) -> Answer | None:
    status, lines, _ = run_within([sys.executable, "-P", "-m", nvml_states.__name__], timeout_s)
    # It may have answered, and then hung as it left.
    for line in reversed(lines):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(line, type=Answer)
    return None if status is None else Answer([], [], f"NVML crashed with status {status}")
