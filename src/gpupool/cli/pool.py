"""`status`, `nodes` and `events`."""

import time
from contextlib import suppress

import click

from gpupool.cli.terminal import connect, json_option, print_json, print_page, say_outage, warn
from gpupool.domain.errors import Unavailable

_EVENT_POLL_S = 0.3


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show the pool: its GPUs, guarantees, quotas and addresses."""
    answer = connect().status()
    if as_json:
        print_json(answer)
    else:
        from gpupool.reports.pool import status_page

        print_page(status_page(answer))
    warn(answer.warnings)


@click.command()
@json_option
def nodes(as_json: bool) -> None:
    """List the nodes, and who holds each GPU."""
    answer = connect().nodes()
    if as_json:
        print_json(answer)
    else:
        from gpupool.reports.pool import node_table

        print_page(node_table(answer))


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Go on until Ctrl-C.")
@click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", default=1000, help="How many of the latest."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON; with -f, a line for each event.")
def events(follow: bool, limit: int, as_json: bool) -> None:
    """Show what happened, and who did it."""
    from gpupool.reports.pool import event_line

    client = connect()
    batch, after, is_reachable = client.events(limit=limit), 0, True
    if as_json and not follow:
        print_json(batch)
        return
    with suppress(KeyboardInterrupt):
        while True:
            for event in batch:
                print_json(event, indent=0) if as_json else print(event_line(event), flush=True)
                after = event.id
            if not follow:
                return
            time.sleep(_EVENT_POLL_S)
            try:
                batch, is_reachable = client.events(after=after), True
            except Unavailable as error:
                if is_reachable:
                    say_outage(error)
                batch, is_reachable = [], False
