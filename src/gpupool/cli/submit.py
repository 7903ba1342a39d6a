"""`apply` and `run`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpupool.cli.terminal import connect, json_option, print_json, tell, warn
from gpupool.domain.errors import InvalidInput

if TYPE_CHECKING:
    from gpupool.client.client import Client
    from gpupool.domain.views import Applied
    from gpupool.readers.spec_file import WrittenSpec

_INHERITED = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "LD_LIBRARY_PATH", "LANG", "LC_ALL")
"""So that `python` means in a run what it means in the shell that submits it."""


@click.command()
@click.option(
    "--file",
    "-f",
    "files",
    type=Path,
    metavar="FILE",
    multiple=True,
    required=True,
    help="A spec, or - for standard input. Repeatable.",
)
@click.option("--dry-run", is_flag=True, help="Check it, and change nothing.")
@click.option("--again", is_flag=True, help="Run a job although an identical one has ended.")
@json_option
def apply(files: tuple[Path, ...], dry_run: bool, again: bool, as_json: bool) -> None:
    """Create or update the pool's policy, a job or an endpoint."""
    from gpupool.readers.spec_file import read_specs
    from gpupool.readers.spec_order import in_order_of_dependencies

    specs = [written for file in files for written in read_specs(file)]
    _refuse_company_for_a_pool(specs)
    _refuse_repeats(specs)
    client, specs = connect(), in_order_of_dependencies(specs)
    names = [written.spec.name for written in specs if written.spec.name] if len(specs) > 1 else []
    if len(specs) > 1 and not dry_run:
        for written in specs:
            _apply(client, written, True, again, names)
    results = []
    for written in specs:
        results.append(result := _apply(client, written, dry_run, again, names))
        warn(result.warnings)
        if not as_json:
            print(_describe(result), flush=True)
    if as_json:
        print_json(results[0] if len(results) == 1 else results)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- CMD...", nargs=-1)
@click.option("--name", help="Default: made from the program's name.")
@click.option("--gpus", metavar="[TYPE:]N", help="On each node. Default: 1.")
@click.option("--nodes", type=int, metavar="N", help="Default: 1.")
@click.option("--cpus", metavar="N", help="On each node. Default: the GPUs' share.")
@click.option("--memory", metavar="64G", help="Default: the GPUs' share.")
@click.option("--project", help="Default: your only one.")
@click.option("--priority", help="low, normal (the default), high or serving.")
@click.option("--guarantee", help="Run in this guarantee while it has room.")
@click.option("--grace", metavar="30s", help="Time to save after SIGTERM.")
@click.option("--time-limit", metavar="3d", help="For each run. Default: none.")
@click.option("--progress-timeout", metavar="30m", help="Restart it after so long with no output or save.")
@click.option("--retries", type=int, metavar="N", help="Runs after a failure. Default: 0.")
@click.option("--on-eviction", help="requeue (the default) or stop.")
@click.option("--array", metavar="N|A-B", help="Run so many tasks, each with its GPUPOOL_ARRAY_INDEX.")
@click.option("--max-parallel", type=int, metavar="N", help="Of an array's tasks. Default: all.")
@click.option("--after", metavar="NAME", multiple=True, help="Wait until this has succeeded, or is ready.")
@click.option("--after-any", metavar="NAME", multiple=True, help="Wait until this has ended, however.")
@click.option("--setup", metavar="CMD", help="Run this under sh -c first, on each node.")
@click.option("--ray", is_flag=True, default=None, help="Run it against a Ray cluster of the job's nodes.")
@click.option("--image", help="Run in a container of this image.")
@click.option("--mount", "mounts", metavar="SOURCE[:TARGET][:ro]", multiple=True, help="Show it a folder.")
@click.option("--workdir", metavar="FOLDER", help="Default: this one, or the image's own.")
@click.option("--env", "-e", metavar="NAME[=VALUE]", multiple=True, help="Set a variable, or pass yours on.")
@click.option("--detach", "-d", is_flag=True, help="Print the job's id and return.")
@click.option("--json", "as_json", is_flag=True, help="Print the job as JSON; its log goes to stderr.")
def run(
    command: tuple[str, ...],
    image: str | None,
    mounts: tuple[str, ...],
    workdir: str | None,
    env: tuple[str, ...],
    detach: bool,
    as_json: bool,
    **keys: object,
) -> None:
    """Run a job, follow its log, and exit with its status.

    Ctrl-C detaches, and the job goes on.
    """
    if not command and image is None:
        raise click.UsageError("Missing argument '-- CMD...'.")
    is_a_line = len(command) == 1 and " " in command[0] and not os.path.exists(command[0])
    spec = {key: value for key, value in keys.items() if value not in (None, ())} | {
        "command": command[0] if is_a_line else command,
        **_places(image, mounts, workdir, None),
        "env": dict(map(_variable, env)),
    }
    client = connect()
    job = client.submit(spec, inherited_env=_inherited_env(image))
    if detach:
        tell(f"job {job.name} is submitted. Follow it with: gpupool logs -f {job.name}")
        print_json(job) if as_json else print(job.id)
        return

    from gpupool.cli.follow import exit_with, print_log

    try:
        job = print_log(client, job.id, follow=True, to_stderr=as_json)
    except KeyboardInterrupt:
        tell(
            f"\nDetached; the job goes on. Follow it with `gpupool logs -f {job.name}`, "
            f"or end it with `gpupool stop {job.name}`."
        )
        sys.exit(130)
    if as_json:
        print_json(job)
    exit_with(job)


def _refuse_company_for_a_pool(specs: list["WrittenSpec"]) -> None:
    """What follows a policy can be judged only once that is in force, which is too late to refuse both."""
    for written in specs:
        if written.spec.kind == "pool" and len(specs) > 1:
            with written.located():
                raise InvalidInput(
                    "a pool's spec must be applied alone. Put it in a file of its own, and apply that first",
                    ("kind",),
                )


def _refuse_repeats(specs: list["WrittenSpec"]) -> None:
    """Each would pass its check alone, and the second then fail with the first already applied."""
    seen: dict[tuple[str | None, str | None], WrittenSpec] = {}
    for written in specs:
        spec = written.spec
        if spec.kind == "pool" or spec.name is None:
            continue
        if (first := seen.setdefault((spec.project, spec.name), written)) is not written:
            where = f"{first.source}:{first.lines[()]}"
            with written.located():
                raise InvalidInput(f"{spec.kind} '{spec.name}' is given twice, first at {where}", ("name",))


def _apply(
    client: "Client", written: "WrittenSpec", dry_run: bool, again: bool, names: list[str]
) -> "Applied":
    from gpupool.readers.spec_order import prerequisites

    spec = written.spec
    if spec.kind == "pool":
        # The pool keeps some settings that a file does not mention.
        document = spec.model_dump(mode="json", by_alias=True, exclude_unset=True) | {"kind": "pool"}
        inherited_env = {}
    else:
        document = spec.document() | _places(spec.image, spec.mounts, spec.workdir, written.folder)
        inherited_env = _inherited_env(spec.image)
    with written.located():
        if spec.name is None:
            raise InvalidInput("`name` is missing. Applying a job twice does nothing, so it needs one")
        alongside = [name for name in prerequisites(spec) if name in names]
        return client.apply(
            document, dry_run=dry_run, again=again, alongside=alongside, inherited_env=inherited_env
        )


def _describe(result: "Applied") -> str:
    line = f"{result.kind} {result.name} " + ("would be " if result.dry_run else "") + result.action
    workload = result.workload
    if workload is not None and workload.ended_at is not None:
        return f"{line}: it has already {workload.state}. --again runs it once more"
    if workload is not None and workload.state == "waiting" and workload.reason_code != "starting":
        return f"{line}; it waits: {workload.reason}"
    return line


def _places(
    image: str | None, mounts: tuple[str, ...], workdir: str | None, base: Path | None
) -> dict[str, object]:
    """The host's paths are made absolute. A container's working folder is none of them."""
    parted = (mount.partition(":") for mount in mounts)
    return {
        "image": image,
        "mounts": [(source and _absolute(source, base)) + colon + rest for source, colon, rest in parted],
        "workdir": workdir if image else _absolute(workdir or ".", base),
    }


def _absolute(path: str, base: Path | None) -> str:
    try:
        return os.path.abspath(os.path.join(base or "", os.path.expanduser(path)))
    except FileNotFoundError:
        raise InvalidInput("the current folder no longer exists. Change to one that does") from None


def _variable(written: str) -> tuple[str, str]:
    name, has_value, value = written.partition("=")
    if not has_value and name not in os.environ:
        raise InvalidInput(f"--env {name}: it is not set in this shell. Write --env {name}=VALUE")
    return name, value if has_value else os.environ[name]


def _inherited_env(image: str | None) -> dict[str, str]:
    return {} if image else {name: os.environ[name] for name in _INHERITED if name in os.environ}
