"""`apply` and `run`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpupool.cli.job_options import as_written, job_options, submit_job
from gpupool.cli.places import Places, Written
from gpupool.cli.terminal import connect, json_option, print_json, tell, transport, warn
from gpupool.domain.errors import InvalidInput

if TYPE_CHECKING:
    from gpupool.client.client import Client
    from gpupool.domain.views.pool import Applied
    from gpupool.readers.spec_file import WrittenSpec

_NOT_FOUND = 127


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
    places = Places(transport(), is_a_trial=dry_run)
    names = [written.spec.name for written in specs if written.spec.name] if len(specs) > 1 else []
    if len(specs) > 1 and not dry_run:
        for written in specs:
            _apply(client, places, written, True, again, names)
    results = []
    for written in specs:
        results.append(result := _apply(client, places, written, dry_run, again, names))
        warn(result.warnings)
        if not as_json:
            print(_describe(result), flush=True)
    if as_json:
        print_json(results[0] if len(results) == 1 else results)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- CMD...", nargs=-1)
@click.option("--name", help="Default: made from the program's name.")
@job_options
@click.option("--nodes", type=int, metavar="N", help="Default: 1.")
@click.option("--progress-timeout", metavar="30m", help="Restart it after so long with no output or save.")
@click.option(
    "--idle-timeout", metavar="1h", help="Stop it after so long with no shell in use and no busy GPU."
)
@click.option("--retries", type=int, metavar="N", help="Runs after a failure. Default: 0.")
@click.option("--on-eviction", help="requeue (the default) or stop.")
@click.option("--array", metavar="N|A-B", help="Run so many tasks, each with its GPUPOOL_ARRAY_INDEX.")
@click.option("--max-parallel", type=int, metavar="N", help="Of an array's tasks. Default: all.")
@click.option("--after", metavar="NAME", multiple=True, help="Wait until this has succeeded, or is ready.")
@click.option("--after-any", metavar="NAME", multiple=True, help="Wait until this has ended, however.")
@click.option("--ray", is_flag=True, default=None, help="Run it against a Ray cluster of the job's nodes.")
@click.option("--detach", "-d", is_flag=True, help="Print the job's id and return.")
@click.option("--json", "as_json", is_flag=True, help="Print the job as JSON; its log goes to stderr.")
def run(command: tuple[str, ...], detach: bool, as_json: bool, **options: Any) -> None:
    """Run a job, follow its log, and exit with its status.

    Ctrl-C detaches, and the job goes on.
    """
    if not command and options["image"] is None:
        raise click.UsageError("Missing argument '-- CMD...'.")
    client = connect()
    job = submit_job(client, options | {"command": as_written(command)})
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
    if job.exit_code == _NOT_FOUND and command and "/" not in command[0] and os.path.isfile(command[0]):
        tell(f"gpupool: {_how_to_run(command[0])}")
    exit_with(job)


def _how_to_run(file: str) -> str:
    if file.endswith((".yaml", ".yml")):
        return f"a spec is run by `gpupool apply -f {file}`"
    return f"to run the file in this folder, write ./{file}, or put `python` or `sh` before it"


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
    client: "Client", places: Places, written: "WrittenSpec", dry_run: bool, again: bool, names: list[str]
) -> "Applied":
    from gpupool.readers.spec_order import prerequisites

    spec = written.spec
    with written.located():
        if spec.name is None:
            raise InvalidInput("`name` is missing. Applying a job twice does nothing, so it needs one")
        if spec.kind == "pool":
            # The pool keeps some settings that a file does not mention.
            document = spec.model_dump(mode="json", by_alias=True, exclude_unset=True) | {"kind": "pool"}
            inherited_env = {}
        else:
            where = Written(spec.image, spec.mounts, spec.workdir, spec.upload, written.folder)
            document, inherited_env = spec.document() | places.keys(where), places.inherited_env(where)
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
        reason = workload.reason or ""
        return f"{line}; {reason}" if reason.startswith("it waits") else f"{line}; it waits: {reason}"
    return line
