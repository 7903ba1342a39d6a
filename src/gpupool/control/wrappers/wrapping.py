"""The scripts around a launch's command, and around a visit's. What users wrote is only ever an argument."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path

from gpupool.engines.protocol import Launch
from gpupool.runner.environment import SHARES_VARIABLE

_FOLDER_NAME_CHARS = 16
_TELL_FAILURE = 'printf %s "$2" >"$GPUPOOL_UPLOADS/.failed-$1-$GPUPOOL_NODE_RANK"'


def with_upload(launch: Launch, upload_id: str, uploads_id: str) -> Launch:
    command = visiting(launch.command, upload_id, launch.run_id)
    return replace(launch, command=command, uploads_id=uploads_id)


def visiting(command: tuple[str, ...], upload_id: str | None, run_id: str) -> tuple[str, ...]:
    if upload_id is None:
        return "/bin/sh", "-c", _text("run_program.sh"), "gpupool", *command
    script = _text("enter_upload.sh") + _text("run_program.sh")
    return "/bin/sh", "-c", script, "gpupool", upload_id[:_FOLDER_NAME_CHARS], run_id, *command


def receiving(upload_id: str, only_kept: Collection[str] = ()) -> tuple[str, ...]:
    """With `only_kept`, the copies of all other uploads are pruned first."""
    script, folder = _text("receive_upload.sh"), upload_id[:_FOLDER_NAME_CHARS]
    if not only_kept:
        return "/bin/sh", "-c", script, "gpupool", folder
    kept = " ".join(sorted(one[:_FOLDER_NAME_CHARS] for one in {upload_id, *only_kept}))
    return "/bin/sh", "-c", _text("prune_uploads.sh") + script, "gpupool", kept, folder


def giving_up(run_id: str, problem: str) -> tuple[str, ...]:
    """Ends a task's wait for its upload."""
    return "/bin/sh", "-c", _TELL_FAILURE, "gpupool", run_id, problem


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
