"""`shell`, `exec`, `forward` and `fetch`."""

import contextlib
import os
import sys
import time
from typing import TYPE_CHECKING, Any, NoReturn

import click

from gpupool.cli.job_options import as_written, job_options, submit_job
from gpupool.cli.terminal import (
    connect,
    leave_in_order_on_signals,
    name_argument,
    project_option,
    tell,
    transport,
)
from gpupool.domain.errors import Conflict, Forbidden, PoolError, Unavailable

if TYPE_CHECKING:
    from gpupool.client.client import Client
    from gpupool.domain.views.pool import WorkloadDetail

# Not `sleep` itself, whose argument has limits that differ.
_HOLD = 'trap "exit 0" TERM; while :; do sleep 3600 & wait; done'
_AFTER_SETUP = """eval "$1"
case $SHELL in "" | */nologin | */false) SHELL=$(command -v bash || echo sh) ;; esac
exec "$SHELL"
"""
_POLL_S = 0.1
_SETTLE_S = 2.0

_node_option = click.option("--node", metavar="NAME|N", help="A node, a job's rank, or a replica's number.")


@click.command()
@click.option("--name", help="Default: shell and a suffix.")
@job_options
@click.option("--idle-timeout", metavar="1h", default="1h", help="End it after so long unused. Default: 1h.")
@click.option(
    "--port", "-p", "ports", metavar="[LOCAL:]PORT", multiple=True, help="Forward this port meanwhile."
)
def shell(name: str | None, setup: str | None, ports: tuple[str, ...], **options: Any) -> None:
    """Open a shell with GPUs of its own. They are given back when it exits.

    If the connection is lost, `gpupool exec NAME` opens another there.
    """
    from gpupool.cli.forwarding import Forwarder

    client, forwarder = connect(), Forwarder(ports)
    keys = {"name": name or f"shell-{os.urandom(3).hex()}", "command": _HOLD, "on_eviction": "stop"}
    job = submit_job(client, options | keys)
    leave_in_order_on_signals()
    is_kept = False
    try:
        running = _await_start(client, job.id)
        tell(f"gpupool: {job.name} is on {running.runs[-1].placements[0].node}. `exit` gives its GPUs back")
        forwarder.start(transport(), job.id, None, is_the_answer=False)
        command = ("/bin/sh", "-c", _AFTER_SETUP, "setup", setup) if setup else ()
        status = _attend(client, running, None, command, None)
    except Unavailable as error:
        is_kept = True
        again = f"`gpupool exec {job.name}` opens another shell there, and `gpupool stop {job.name}` ends it"
        raise Unavailable(f"{error.message}. {again}") from None
    finally:
        if not is_kept:
            client.stop(job.id)
    sys.exit(status)


class _TakingACommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            ctx.fail(f"{error.format_message()} If it is the command's own, put -- before the command.")


@click.command("exec", cls=_TakingACommand)
@name_argument
@click.argument("command", metavar="[-- CMD...]", nargs=-1)
@_node_option
@project_option
@click.option("--tty/--no-tty", default=None, help="Give it a terminal. Default: if this has one.")
def execute(
    name: str, command: tuple[str, ...], node: str | None, project: str | None, tty: bool | None
) -> NoReturn:
    """Run a command, or a shell, beside a running job or replica, and exit with its status."""
    client, line = connect(), as_written(command)
    words = ("/bin/sh", "-c", line) if isinstance(line, str) else line
    sys.exit(_attend(client, client.show(name, project=project), node, words, tty))


@click.command()
@name_argument
@click.argument("ports", metavar="[LOCAL:]PORT...", nargs=-1, required=True)
@_node_option
@project_option
def forward(name: str, ports: tuple[str, ...], node: str | None, project: str | None) -> None:
    """Make ports of a job or replica ports of this machine, until Ctrl-C.

    A LOCAL of 0 picks a free one.
    """
    from gpupool.cli.forwarding import Forwarder

    client, forwarder = connect(), Forwarder(ports)
    workload = _await_start(client, client.show(name, project=project).id)
    forwarder.start(transport(), workload.id, node, is_the_answer=True)
    with contextlib.suppress(KeyboardInterrupt):
        while workload.ended_at is None:
            time.sleep(_SETTLE_S)
            with contextlib.suppress(Unavailable):
                workload = client.show(workload.id)
        tell(f"gpupool: {workload.name} has {workload.state}")


@click.command()
@name_argument
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--output", "-o", metavar="FILE", help="Default: NAME.tar.gz. - is standard output.")
@_node_option
@project_option
def fetch(
    name: str, paths: tuple[str, ...], output: str | None, node: str | None, project: str | None
) -> None:
    """Save files from a job's working folder as a .tar.gz, also once it has ended."""
    from gpupool.cli.fetching import save_archive

    client = connect()
    workload = client.show(name, project=project)
    target = output or f"{workload.name}.tar.gz"
    if output is None and os.path.lexists(target):
        raise Conflict(f"{target} exists. Name it with -o to replace it")
    leave_in_order_on_signals()
    with contextlib.ExitStack() as stack:
        if workload.ended_at is not None or workload.tasks:
            helper = client.submit(_job_in_folder_of(workload))
            stack.callback(client.stop, helper.id)
            workload, node = _await_start(client, helper.id), None
        save_archive(transport(), workload.id, node, paths, target)


def _job_in_folder_of(ended: "WorkloadDetail") -> dict[str, object]:
    if ended.spec is None:
        raise Forbidden(f"you are not a member of project '{ended.project}'")
    if ended.ended_at is None:
        raise Conflict(f"array '{ended.name}' is live. Name one of its running tasks, or wait for its end")
    same = {key: ended.spec[key] for key in ("guarantee", "image", "mounts", "workdir", "upload")}
    small = {"gpus": 0, "cpus": 1, "memory": "256M", "idle_timeout": "5m", "on_eviction": "stop"}
    name = f"fetch-{os.urandom(3).hex()}"
    return {"name": name, "project": ended.project, "command": _HOLD, "after_any": ended.id, **same, **small}


def _await_start(client: "Client", workload_id: str) -> "WorkloadDetail":
    from gpupool.cli.follow import Teller

    teller, pause_s = Teller(), _POLL_S / 2
    while (workload := client.show(workload_id)).ended_at is None:
        if workload.tasks or any(run.started_at and not run.ended_at for run in workload.runs):
            return workload
        teller.tell_news(workload)
        time.sleep(pause_s := min(pause_s * 1.1, 5 * _POLL_S))
    raise Conflict(
        f"{workload.name} has {workload.state}" + (f": {workload.reason}" if workload.reason else "")
    )


def _attend(
    client: "Client", workload: "WorkloadDetail", node: str | None, command: tuple[str, ...], tty: bool | None
) -> int:
    """Says so if it is the workload's end that ends the command."""
    from gpupool.cli.attending import attend

    try:
        status = attend(transport(), workload.id, node, command, tty)
    except Unavailable as error:
        if why := _why_over(client, workload, _SETTLE_S):
            raise PoolError(why) from None
        raise Unavailable(f"{workload.name}: {error.message}") from None
    if status and (why := _why_over(client, workload, 0)):
        tell(f"gpupool: {why}")
    return status


def _why_over(client: "Client", before: "WorkloadDetail", patience_s: float) -> str | None:
    deadline = time.monotonic() + patience_s
    with contextlib.suppress(PoolError):
        while (now := client.show(before.id)).state == before.state and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        if now.ended_at or now.state in ("stopping", "waiting"):
            return f"{now.name} {'has' if now.ended_at else 'is'} {now.state}" + (
                f": {now.reason}" if now.reason else ""
            )
    return None
