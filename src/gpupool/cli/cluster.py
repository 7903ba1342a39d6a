"""`cluster join`, `manage` and `leave`."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpupool.cli import built_cluster
from gpupool.cli.approval import dry_run_option, is_approved, yes_option
from gpupool.cli.groups import Commands
from gpupool.cli.lifecycle import read_policy, start_options
from gpupool.cli.terminal import connect, json_option, print_json, print_page, tell, warn
from gpupool.domain.errors import InvalidInput

if TYPE_CHECKING:
    from gpupool.client.client import Client
    from gpupool.domain.views.pool import ClusterChange, PoolStatus

_POLL_S = 0.3
_CAUGHT_UP_S = 60

cluster = Commands("cluster", help="Build a cluster, or join an existing Slurm and manage it.")
for _command in built_cluster.COMMANDS:
    cluster.add_command(_command)


@cluster.command()
@start_options
@json_option
def join(file: Path | None, as_json: bool, **settings: Any) -> None:
    """Inspect this host's Slurm cluster, import its history, and watch it. Nothing in it changes."""
    from gpupool.client.client import Client
    from gpupool.home import Home
    from gpupool.reports.cluster import findings_page

    home = Home.from_environment()
    if home.control_plane_pid() is None:
        from gpupool.server.detach import start_detached
        from gpupool.server.settings import UpRequest

        # A cluster has many users, and a pool cannot become shared later.
        settings["shared"] |= os.geteuid() == 0 and not home.has_pool
        warn(start_detached(home, UpRequest(read_policy(file), joins=True, **settings))[1])
    elif file or any(value not in (None, False) for value in settings.values()):
        raise InvalidInput("the pool is running, so its options stay. Change its policy with `gpupool apply`")
    client = Client(home=home.root)
    findings = client.inspect_cluster()
    if not as_json:
        print_page(findings_page(findings))
    status = _wait_for_history(client)
    print_json({"findings": findings, "status": status}) if as_json else None
    warn(status.warnings)
    if status.cluster and status.cluster.mode == "read_only":
        tell("The pool watches the cluster, and changes nothing: try `gpupool status` and `gpupool usage`.")
        is_ready = all(finding.level != "missing" for finding in findings)
        tell(f"`gpupool cluster manage` takes it over{'' if is_ready else ', once nothing is missing'}.")


@cluster.command()
@click.option(
    "--partition", "-p", "partitions", metavar="NAME", multiple=True, help="Repeatable. Default: all."
)
@yes_option
@dry_run_option
@json_option
def manage(partitions: tuple[str, ...], yes: bool, dry_run: bool, as_json: bool) -> None:
    """Put the cluster, or some partitions, under the pool's policy."""
    client, names = connect(), [name.strip() for given in partitions for name in given.split(",")]
    if _change(lambda trial: client.manage_cluster(names, dry_run=trial), yes, dry_run, as_json):
        info = client.status().cluster
        if info and info.mode == "observe":
            tell(
                "`gpupool events` shows what would be evicted. "
                "To evict, add `eviction: {mode: enforce}` to the policy."
            )


@cluster.command()
@yes_option
@dry_run_option
@json_option
def leave(yes: bool, dry_run: bool, as_json: bool) -> None:
    """Undo `cluster manage`: remove all that gpupool made in Slurm."""
    client = connect()
    if _change(lambda trial: client.leave_cluster(dry_run=trial), yes, dry_run, as_json):
        tell("The pool only watches the cluster now, and keeps its record. `gpupool down` ends that too.")


def _change(ask: "Callable[[bool], ClusterChange]", yes: bool, dry_run: bool, as_json: bool) -> bool:
    """True if it was made."""
    planned = ask(True)
    is_wanted = is_approved(planned.changes, yes, dry_run, as_json)
    result = ask(False) if is_wanted else planned
    if as_json:
        print_json(result)
    warn(result.warnings)
    return is_wanted


def _wait_for_history(client: "Client") -> "PoolStatus":
    """Or until the pool says why it cannot be read."""
    began, told = time.time(), None
    while True:
        status = client.status()
        until = status.cluster and status.cluster.recorded_until
        if until and until.timestamp() > began - _CAUGHT_UP_S:
            tell("The cluster's history is imported.")
            return status
        if any("accounting" in warning or "does not answer" in warning for warning in status.warnings):
            return status
        if until and until.strftime("%Y-%m") != told:
            tell(f"Importing history: {(told := until.strftime('%Y-%m'))}. It goes on after Ctrl-C.")
        time.sleep(_POLL_S)
