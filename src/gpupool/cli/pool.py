"""`status`, `nodes`, `events`, `usage` and `verify`."""

import time
from contextlib import suppress
from typing import Annotated

import typer

from gpupool.cli.terminal import AsJson, connect, print_json, print_page, say_outage, warn
from gpupool.domain.errors import Unavailable

_EVENT_POLL_S = 0.3


def status(as_json: AsJson = False) -> None:
    """Show the pool: its GPUs, guarantees, quotas and addresses."""
    answer = connect().status()
    if as_json:
        print_json(answer)
    else:
        from gpupool.reports.pool import status_page

        print_page(status_page(answer))
    warn(answer.warnings)


def nodes(as_json: AsJson = False) -> None:
    """List the nodes, and who holds each GPU."""
    answer = connect().nodes()
    if as_json:
        print_json(answer)
    else:
        from gpupool.reports.pool import node_table

        print_page(node_table(answer))


def events(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest.")] = 1000,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON; with -f, a line for each event.")
    ] = False,
) -> None:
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


def usage(
    by: Annotated[
        str, typer.Option(help="Any of project, team, user, workload, gpu_type, commitment.")
    ] = "project",
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Default: the beginning.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Not included. Default: now.")
    ] = None,
    month: Annotated[str | None, typer.Option(metavar="YYYY-MM", help="In place of --from and --to.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show where the GPU-hours went, and what they cost."""
    from gpupool.reports.usage import usage_document, usage_page

    report = connect().usage(by, start=start, end=end, month=month)
    print_json(usage_document(report)) if as_json else print_page(usage_page(report))
    warn(report.warnings)


def verify(as_json: AsJson = False) -> None:
    """Check that guarantees were kept and the hours add up."""
    from gpupool.reports.usage import verification_page

    verification = connect().verify()
    print_json(verification) if as_json else print_page(verification_page(verification))
    raise typer.Exit(0 if verification.passed else 1)
