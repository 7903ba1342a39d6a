"""`cluster create`, `status`, `scale`, `upgrade`, `delete` and `reservations`."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpupool.cli.approval import dry_run_option, is_approved, yes_option
from gpupool.cli.terminal import json_option, print_json, print_page, tell, warn
from gpupool.domain.errors import InvalidInput, PoolError

if TYPE_CHECKING:
    from gpupool.cluster.builder.commands import Commands
    from gpupool.domain.views.clusters import ClusterStatus

_UNWELL = "failed", "unreachable", "joining"

_name = click.argument("name", required=False)
_file = click.option(
    "--file", "-f", type=Path, metavar="FILE", help="The cluster's spec, in place of its name."
)
_spec = click.option("--file", "-f", type=Path, metavar="FILE", required=True, help="The cluster's spec.")
_no_wait = click.option("--no-wait", is_flag=True, help="Return once the head can go on by itself.")
_may_wait = click.option(
    "--wait-for-capacity", is_flag=True, help="Go on although the reservation has no room now."
)


def _changing(command: Callable[..., None]) -> Any:
    return click.command()(yes_option(dry_run_option(json_option(command))))


@dataclass
class _Terminal:
    yes: bool = False
    dry_run: bool = False
    as_json: bool = False
    no_wait: bool = False
    changes: list[str] = field(default_factory=list)

    @property
    def waits(self) -> bool:
        return not self.no_wait

    def say(self, line: str) -> None:
        tell(line)

    def approves(self, changes: list[str], warnings: list[str]) -> bool:
        self.changes = changes
        warn(warnings)
        return is_approved(changes, self.yes, self.dry_run, self.as_json)

    def show(self, status: "ClusterStatus | None") -> None:
        from gpupool.reports.built_cluster import status_page

        if self.as_json:
            print_json({"changes": self.changes, "dry_run": self.dry_run, "cluster": status})
        elif status:
            print_page(status_page(status))
        warn(status.warnings if status else [])


@contextmanager
def _commands(name: str | None, file: Path | None, terminal: _Terminal) -> "Iterator[Commands]":
    from gpupool.cluster.builder.commands import Commands
    from gpupool.cluster.builder.record import Record
    from gpupool.home import Home
    from gpupool.readers.cluster_file import read_cluster

    if file is None:
        yield Commands(Record.named(Home.from_environment(), name), terminal, terminal.dry_run)
        return
    written = read_cluster(file)
    if name not in (None, written.spec.name):
        raise InvalidInput(f"{file} is the spec of {written.spec.name}, not of {name}")
    try:
        yield Commands(Record(Home.from_environment(), written.spec), terminal, terminal.dry_run)
    except PoolError as error:
        # Only a fault of one of its keys is the file's.
        if not error.field or error.message.startswith(f"{written.spec.pool}:"):
            raise
        with written.located():
            raise


def _converge(commands: "Commands", may_wait: bool, **wishes: Any) -> "ClusterStatus | None":
    from msgspec.structs import replace

    from gpupool.cluster.builder.creating import wish_of
    from gpupool.readers.cluster_file import read_policy

    spec = commands.record.spec
    return commands.create(replace(wish_of(spec, read_policy(spec)), **wishes), may_wait)


def _judge(status: "ClusterStatus | None") -> None:
    """Nodes that wait for capacity are no failure: the head launches them when there is room."""
    if status and status.is_settled:
        unwell = [
            one.name
            for one in status.machines
            if one.state in _UNWELL or (one.state == "down" and not one.is_proven)
        ]
        if unwell:
            raise PoolError(f"not in service: {', '.join(unwell[:20])}. Mend the cause, and run this again")


@_changing
@_spec
@_may_wait
@_no_wait
def create(file: Path, wait_for_capacity: bool, **options: Any) -> None:
    """Build a cluster from its spec. Run it again to resume, or to apply a change."""
    with _commands(None, file, terminal := _Terminal(**options)) as commands:
        terminal.show(status := _converge(commands, wait_for_capacity))
    _judge(status)
    if status and commands.record.environment.exists():
        tell(f"To use the pool as its admin: . {shlex.quote(str(commands.record.environment))}")


@click.command()
@_name
@_file
@json_option
def status(name: str | None, file: Path | None, as_json: bool) -> None:
    """Show each machine of a cluster that gpupool has built."""
    with _commands(name, file, terminal := _Terminal()) as commands:
        found = commands.status()
    print_json(found) if as_json else terminal.show(found)


@_changing
@_name
@_file
@click.option("--nodes", type=int, metavar="N", help="In a cloud, the new number, without the spares.")
@click.option("--remove", metavar="NODE", multiple=True, help="Repeatable.")
@click.option(
    "--when",
    type=click.Choice(["when-idle", "after-checkpoint", "now"]),
    default="when-idle",
    help="How soon work leaves a node: when-idle.",
)
@_may_wait
@_no_wait
def scale(
    name: str | None,
    file: Path | None,
    nodes: int | None,
    remove: tuple[str, ...],
    when: Any,
    wait_for_capacity: bool,
    **options: Any,
) -> None:
    """Add nodes, or drain and remove them: as the file says, or by number or name."""
    is_by_file = nodes is None and not remove
    if is_by_file and file is None:
        raise click.UsageError("Give the changed spec with -f, or --nodes or --remove.")
    with _commands(name, file, terminal := _Terminal(**options)) as commands:
        if is_by_file:
            terminal.show(found := _converge(commands, wait_for_capacity, may_remove=True, when=when))
        else:
            terminal.show(found := commands.scale(nodes, remove, when, wait_for_capacity))
    if found and terminal.changes and not is_by_file:
        tell("Change `nodes` in the cluster's spec to match.")
    _judge(found)


@_changing
@_name
@_file
@click.option("--rollback", is_flag=True, help="Go back to the version before.")
@_no_wait
def upgrade(name: str | None, file: Path | None, rollback: bool, **options: Any) -> None:
    """Move a cluster to the version of gpupool that runs this command. Work and inference go on."""
    with _commands(name, file, terminal := _Terminal(**options)) as commands:
        terminal.show(commands.upgrade(rollback))


@_changing
@_name
@_file
@click.option("--stop-work", is_flag=True, help="Stop every job and endpoint first.")
@click.option("--force", is_flag=True, help="Go on without the machines that cannot be reached.")
def delete(name: str | None, file: Path | None, stop_work: bool, force: bool, **options: Any) -> None:
    """Remove all that gpupool made for a cluster, and nothing else."""
    with _commands(name, file, terminal := _Terminal(**options)) as commands:
        if commands.delete(stop_work, force):
            tell(f"The cluster {commands.record.spec.name} is deleted.")
    terminal.show(None)


@click.command()
@_spec
@json_option
def reservations(file: Path, as_json: bool) -> None:
    """List the cloud account's GPU reservations, and each as a commitment for a pool's policy."""
    from ruamel.yaml import YAML

    from gpupool.cluster.builder import commands
    from gpupool.readers.cluster_file import read_cluster
    from gpupool.reports.built_cluster import reservations_page

    written = read_cluster(file, defaults={"name": "cluster", "reservation": "-", "nodes": 1, "storage": {}})
    listed = commands.reservations(written.spec)
    if as_json:
        print_json(listed)
    elif listed:
        print_page(reservations_page(listed))
        print()
        YAML().dump({"commitments": {one["name"]: one["commitment"] for one in listed}}, sys.stdout)
    else:
        tell("The account has no reservation with GPUs there.")


COMMANDS = create, status, scale, upgrade, delete, reservations
