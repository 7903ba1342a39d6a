"""The options that `run` and `shell` share, and the job that they describe."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gpupool.cli.places import Places, Written
from gpupool.cli.terminal import transport
from gpupool.domain.errors import InvalidInput

if TYPE_CHECKING:
    from gpupool.client.client import Client
    from gpupool.domain.views.pool import WorkloadInfo

_Command = TypeVar("_Command", bound=Callable[..., Any])

_ROOM = (
    click.option("--gpus", metavar="[TYPE:]N", help="On each node. Default: 1."),
    click.option("--cpus", metavar="N", help="On each node. Default: the GPUs' share."),
    click.option("--memory", metavar="64G", help="Default: the GPUs' share."),
    click.option("--project", help="Default: your only one."),
    click.option("--priority", help="low, normal (the default), high or serving."),
    click.option("--guarantee", help="Run in this guarantee while it has room."),
    click.option("--grace", metavar="30s", help="Time to save after SIGTERM."),
    click.option("--time-limit", metavar="3d", help="For each run. Default: none."),
)
_SURROUNDINGS = (
    click.option("--setup", metavar="CMD", help="Run this under sh -c first, on each node."),
    click.option("--image", help="Run in a container of this image."),
    click.option(
        "--mount", "mounts", metavar="SOURCE[:TARGET][:ro]", multiple=True, help="Show it a folder."
    ),
    click.option("--workdir", metavar="FOLDER", help="Default: this one, or the image's own."),
    click.option(
        "--upload/--no-upload",
        default=None,
        help="Run in a copy of the folder. Default: if the pool lacks it.",
    ),
    click.option(
        "--env", "-e", metavar="NAME[=VALUE]", multiple=True, help="Set a variable, or pass yours on."
    ),
    click.option(
        "--secret", "secrets", metavar="NAME", multiple=True, help="Give it this secret of the project."
    ),
)


def job_options(command: _Command) -> _Command:
    for option in reversed((*_ROOM, *_SURROUNDINGS)):
        command = option(command)
    return command


def submit_job(client: "Client", options: dict[str, Any]) -> "WorkloadInfo":
    """Any option that is not of `job_options` is a key of the spec."""
    spec = {key: value for key, value in options.items() if value not in (None, ())}
    spec["env"] = dict(map(_variable, options["env"]))
    places = Places(transport())
    written = Written(*(options[key] for key in ("image", "mounts", "workdir", "upload")))
    return client.submit(spec | places.keys(written), inherited_env=places.inherited_env(written))


def as_written(words: tuple[str, ...]) -> str | tuple[str, ...]:
    """One word with spaces is a line for the shell, unless it names a file."""
    return words[0] if len(words) == 1 and " " in words[0] and not os.path.exists(words[0]) else words


def _variable(written: str) -> tuple[str, str]:
    name, has_value, value = written.partition("=")
    if not has_value and name not in os.environ:
        raise InvalidInput(f"--env {name}: it is not set in this shell. Write --env {name}=VALUE")
    return name, value if has_value else os.environ[name]
