"""`top`."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from gpupool.cli.terminal import connect, json_option, print_json, warn
from gpupool.domain.errors import Unavailable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from gpupool.client.client import Client

_POLL_S = 0.4
_MOST_WARNINGS = 3


@click.command()
@click.option("--idle", "only_idle", is_flag=True, help="Only GPUs that are held and idle.")
@click.option("--once", is_flag=True, help="Print every GPU once, as into a pipe.")
@json_option
def top(only_idle: bool, once: bool, as_json: bool) -> None:
    """Watch every GPU: who holds it, and what it does."""
    client = connect()
    if as_json:
        snapshot = client.gpus(idle=only_idle)
        print_json(snapshot)
        warn(snapshot.warnings)
        return
    from rich.console import Console

    console = Console(highlight=False)
    if once or not sys.stdout.isatty() or console.is_dumb_terminal:
        _print_once(client, console, only_idle)
    else:
        _watch(client, console, only_idle)


def _print_once(client: "Client", console: "Console", only_idle: bool) -> None:
    from gpupool.reports.top import summary, top_lines

    snapshot, is_terminal = client.gpus(idle=only_idle), sys.stdout.isatty()
    for line in [summary(snapshot), *top_lines(snapshot, console.width if is_terminal else None)]:
        console.print(line, soft_wrap=True) if is_terminal else print(line.plain)
    warn(snapshot.warnings)


def _watch(client: "Client", console: "Console", only_idle: bool) -> None:
    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    frame = _frame(client, console, only_idle)
    with suppress(KeyboardInterrupt), Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            live.update(Group(*frame), refresh=True)
            time.sleep(_POLL_S)
            try:
                frame = _frame(client, console, only_idle)
            except Unavailable as error:
                frame = [Text(f"Waiting for the control plane to return; Ctrl-C gives up. ({error.message})")]


def _frame(client: "Client", console: "Console", only_idle: bool) -> "list[Text]":
    from dataclasses import replace

    from rich.text import Text

    from gpupool.domain.views.telemetry import notability
    from gpupool.reports.tables import printable
    from gpupool.reports.top import summary, top_lines

    width, height = console.size
    snapshot = client.gpus(idle=only_idle, limit=max(1, height - 2))
    head = list(summary(snapshot).wrap(console, width))
    for warning in snapshot.warnings[:_MOST_WARNINGS]:
        head += Text(f"warning: {printable(warning)}", "red").wrap(console, width)[:2]
    room = height - len(head) - 1
    if snapshot.left_out or len(snapshot.gpus) > room:
        ranked = sorted(
            snapshot.gpus, key=lambda gpu: notability(gpu.state, gpu.has_stranger, gpu.idle_seconds)
        )
        kept = ranked[: max(1, room - 1)]
        snapshot = replace(snapshot, gpus=kept, left_out=snapshot.left_out + len(snapshot.gpus) - len(kept))
    more = f"and {snapshot.left_out:,} more; the idlest come first. `gpupool top --once` lists all"
    return [*head, *top_lines(snapshot, width), *([Text(more, "dim")] if snapshot.left_out else [])]
