"""A launch with its `setup` and its Ray cluster. What users wrote is only ever an argument."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from gpupool.engines.protocol import Launch
from gpupool.runner.environment import SHARES_VARIABLE


def with_setup(launch: Launch, setup: str) -> Launch:
    return replace(launch, command=("/bin/sh", "-c", _text("setup_step.sh"), "setup", setup, *launch.command))


def with_ray(launch: Launch, gpus: int, token: str) -> Launch:
    """`gpus` is for each node. A launch without placements learns its shares where it lands."""
    programs = _text("ray_node.py"), _text("ray_start.py")
    arguments = *programs, str(gpus), str(launch.grace_ms), *launch.command
    shares = ",".join(f"{place.millicpus}:{place.memory_mib}" for place in launch.placements)
    return replace(
        launch,
        command=("/bin/sh", "-c", _text("ray_python.sh"), "gpupool", *arguments),
        env={**launch.env, SHARES_VARIABLE: shares},
        secrets={**launch.secrets, "GPUPOOL_RAY_TOKEN": token},
    )


@cache
def _text(name: str) -> str:
    return Path(__file__).with_name(name).read_text()
