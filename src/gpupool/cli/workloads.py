"""`ps`, `show`, `logs`, `wait`, `stop`, `restart` and `rollback`."""

import math
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from gpupool.cli.terminal import (
    connect,
    json_option,
    name_argument,
    print_json,
    print_page,
    project_option,
    tell,
)
from gpupool.domain.errors import InvalidInput, PoolError, Unavailable

if TYPE_CHECKING:
    from gpupool.client.client import Client
    from gpupool.domain.views.pool import WorkloadDetail

_EVENTS_SHOWN = 20
_QUICK_STOP_S = 3.0
_TELL_EVERY_S = 3.0


@click.command()
@click.option("--all", "-a", "include_ended", is_flag=True, help="Also those that have ended.")
@click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", default=10_000, help="How many ended ones at most."
)
@click.option("--project", help="Only this project's.")
@json_option
def ps(include_ended: bool, limit: int, project: str | None, as_json: bool) -> None:
    """List jobs and endpoints, and why any of them wait."""
    workloads = connect().workloads(ended=limit if include_ended else 0, project=project)
    if sum(workload.ended_at is not None for workload in workloads) == limit:
        tell(f"warning: only the latest {limit:,} ended workloads are listed. --limit raises that")
    if as_json:
        print_json(workloads)
    elif workloads:
        from gpupool.reports.workloads import workload_table

        print_page(workload_table(workloads))
    else:
        tell("Nothing is running or waiting. Start a job with: gpupool run -- CMD")


@click.command()
@name_argument
@project_option
@json_option
def show(name: str, project: str | None, as_json: bool) -> None:
    """Show one job or endpoint, with its runs and events."""
    client = connect()
    workload = client.show(name, project=project)
    if as_json:
        print_json(workload)
    else:
        from gpupool.reports.workloads import workload_page

        print_page(workload_page(workload, client.events(limit=_EVENTS_SHOWN, workload_id=workload.id)))


@click.command()
@name_argument
@click.option("--follow", "-f", is_flag=True, help="Go on until the workload ends.")
@click.option("--node", metavar="NAME|RANK", help="Only this node's.")
@click.option("--attempt", type=int, metavar="N", help="Only this run's or replica's; -1 is the latest.")
@project_option
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each piece.")
def logs(
    name: str, follow: bool, node: str | None, attempt: int | None, project: str | None, as_json: bool
) -> None:
    """Print what a job or endpoint wrote, over all its runs."""
    from gpupool.cli.follow import print_log

    client = connect()
    with suppress(KeyboardInterrupt):
        if not as_json:
            print_log(client, name, follow, project=project, node=node, attempt=attempt)
            return
        for page in client.logs(name, project=project, follow=follow, node=node, attempt=attempt):
            for chunk in page.chunks:
                print_json(chunk, indent=0)


@click.command()
@name_argument
@click.option("--timeout", metavar="10m", help="Give up after this long.")
@project_option
@json_option
def wait(name: str, timeout: str | None, project: str | None, as_json: bool) -> None:
    """Wait for a job to end, or an endpoint to be ready.

    It exits with the job's status, and with 1 if the endpoint's last update was undone.
    """
    from gpupool.cli.follow import exit_with
    from gpupool.domain.units import parse_duration_ms

    try:
        timeout_s = None if timeout is None else parse_duration_ms(timeout) / 1000
    except ValueError as error:
        raise InvalidInput(f"--timeout: {error}") from None
    try:
        workload = _wait_aloud(connect(), name, project, timeout_s)
    except TimeoutError as error:
        raise PoolError(f"{error} after {timeout}") from None
    if as_json:
        print_json(workload)
    if workload.reason_code == "rolled_back":
        from gpupool.reports.workloads import tail_lines

        tell("\n".join([f"gpupool: {workload.name}: {workload.reason}", *tail_lines(workload.log_tail)]))
        sys.exit(1)
    exit_with(workload)


@click.command()
@name_argument
@click.option("--yes", "-y", is_flag=True, help="Do not ask before stopping a guaranteed endpoint.")
@project_option
@json_option
def stop(name: str, yes: bool, project: str | None, as_json: bool) -> None:
    """Stop a job or endpoint. It gets its grace to save."""
    client = connect()
    found = client.show(name, project=project)
    # Whoever may not stop it sees no spec, and is refused without a question.
    if found.kind == "endpoint" and found.guarantee and found.spec and not (yes or found.ended_at):
        _confirm_stop(found)
    workload = client.stop(name, project=project)
    with suppress(TimeoutError):
        workload = client.wait(workload.id, timeout_s=_QUICK_STOP_S)
    if as_json:
        print_json(workload)
    elif workload.ended_at is None:
        doing = "leaving the cluster's queue" if found.state == "waiting" else "using its grace"
        print(f"{workload.kind} {workload.name} is {doing}. `gpupool wait {workload.name}` waits for it")
    else:
        print(f"{workload.kind} {workload.name} has {workload.state}")


@click.command()
@name_argument
@project_option
@json_option
def restart(name: str, project: str | None, as_json: bool) -> None:
    """Replace an endpoint's replicas one by one, or run a job again from its checkpoint."""
    workload = connect().restart(name, project=project)
    print_json(workload) if as_json else print(f"{workload.kind} {workload.name} is restarting")


@click.command()
@name_argument
@project_option
@json_option
def rollback(name: str, project: str | None, as_json: bool) -> None:
    """Undo an endpoint's update, or go back to the version before."""
    endpoint = connect().rollback(name, project=project)
    print_json(endpoint) if as_json else print(f"endpoint {endpoint.name} is rolling back")


def _wait_aloud(
    client: "Client", name: str, project: str | None, timeout_s: float | None
) -> "WorkloadDetail":
    """An endpoint can be stuck for good, as on a crash or a full pool, so its reasons are told."""
    seen, said = client.show(name, project=project), None
    if seen.kind != "endpoint":
        return client.wait(name, project=project, timeout_s=timeout_s)
    from gpupool.reports.workloads import tail_lines

    deadline_s = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
    while (left_s := deadline_s - time.monotonic()) > _TELL_EVERY_S:
        with suppress(TimeoutError, Unavailable):
            return client.wait(seen.id, timeout_s=_TELL_EVERY_S)
        try:
            seen = client.show(seen.id)
        except Unavailable:
            time.sleep(1)
        if seen.reason_code not in (None, "starting", said):
            tell(
                "\n".join(
                    [f"gpupool: {seen.name} is {seen.state}: {seen.reason}", *tail_lines(seen.log_tail)]
                )
            )
            said = seen.reason_code
    return client.wait(seen.id, timeout_s=max(0, left_s))


def _confirm_stop(endpoint: "WorkloadDetail") -> None:
    from gpupool.domain.units import count_of

    serving = count_of(endpoint.ready_replicas or 0, "ready replica")
    serving += f" and {count_of(endpoint.load, 'open request')}" if endpoint.load else ""
    question = f"Endpoint {endpoint.name} is in guarantee {endpoint.guarantee}, with {serving}. Stop it?"
    try:
        is_confirmed = click.confirm(question, err=True)
    except click.Abort:
        tell("")
        is_confirmed = False
    if not is_confirmed:
        raise PoolError(f"{endpoint.name} was not stopped. To stop it without being asked, add --yes")
