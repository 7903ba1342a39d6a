"""`usage`, `commitments`, `export`, `reprice` and `verify`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from gpupool.cli.file_options import FILE, checked_suffix, with_reading_options
from gpupool.cli.terminal import connect, json_option, print_json, print_page, tell, warn
from gpupool.domain.errors import InvalidInput
from gpupool.readers.sacct_command import SACCT_COMMAND

_Command = TypeVar("_Command", bound=Callable[..., None])
_ON_SLURM = f"\b\nOn a Slurm cluster, with nothing else installed:\n  {SACCT_COMMAND}"


def _with_source(command: _Command) -> _Command:
    """The period, and the files to report on in place of the running pool."""
    option = click.option
    for add in reversed(
        (
            click.argument("files", nargs=-1, type=FILE, metavar="[FILE]..."),
            option(
                "--file", "-f", "policy", type=FILE, help="A pool's file: teams and prices for job files."
            ),
            option("--from", "start", metavar="TIME", help="Default: the beginning."),
            option("--to", "end", metavar="TIME", help="Not included. Default: now, or the files' end."),
            option("--month", metavar="YYYY-MM", help="In place of --from and --to."),
            with_reading_options,
        )
    ):
        command = add(command)
    return command


@click.command(epilog=_ON_SLURM)
@click.option(
    "--by",
    metavar="KEY,...",
    help="Any of pool, project, team, user, cost_center, gpu_type, day, month, commitment, workload. "
    "Default: project.",
)
@click.option(
    "--overhead",
    type=click.Choice(["separate", "spread"]),
    default="separate",
    help="Show unused hours and other costs apart, or share them out over the rows.",
)
@click.option("--output", "-o", type=FILE, metavar="FILE", help="Write a .csv, .xlsx or .html file.")
@_with_source
@json_option
def usage(by: str | None, overhead: str, output: Path | None, as_json: bool, **source: Any) -> None:
    """Show where the GPU-hours went, and what they cost.

    Of the running pool, or with no server of each FILE: sacct output, a table of jobs, or an export.
    """
    from gpupool.cli.usage_source import Source

    is_rich = False
    if output is not None:
        from gpupool.reports.usage.files import SUFFIXES

        is_rich = checked_suffix(output, SUFFIXES, source["files"]) != ".csv"
    reporter = Source(**source).reporter(by, overhead, regroups=is_rich)
    report = reporter.report(daily=is_rich)
    if output is not None:
        from gpupool.reports.usage.files import write_usage

        write_usage(output, report, reporter.regroup)
        tell(f"wrote {output}")
    if as_json:
        from gpupool.reports.usage.json_form import usage_document

        print_json(usage_document(report))
    elif output is None:
        from gpupool.reports.usage.terminal import usage_page

        print_page(usage_page(report))
    warn(report.warnings)


@click.command()
@_with_source
@json_option
def commitments(as_json: bool, **source: Any) -> None:
    """Show each commitment: its terms, its use, and the days to renewal."""
    from gpupool.cli.usage_source import Source

    report = Source(**source).reporter("", "separate").report()
    if as_json:
        print_json(report.commitments)
    else:
        from gpupool.reports.commitments import commitments_page

        print_page(commitments_page(report))
    warn(report.warnings if report.commitments else [])


@click.command()
@click.option("--output", "-o", type=FILE, metavar="FILE", help="Default: POOL-DATE.gpupool.gz, or the pipe.")
def export(output: Path | None) -> None:
    """Save the whole record as a file, so that one report can cover several pools."""
    from datetime import datetime

    from gpupool.reports.saving import save

    client = connect()
    if output == Path("-") or (output is None and not sys.stdout.isatty()):
        sys.stdout.buffer.write(client.export())
        return
    output = output or Path(f"{client.status().name}-{datetime.now().astimezone():%Y-%m-%d}.gpupool.gz")
    save(output, client.export())
    tell(f"wrote {output}")


@click.command()
@click.argument("months", nargs=-1, metavar="YYYY-MM...")
@click.option("--all", "everything", is_flag=True, help="Every closed month.")
@click.option("--dry-run", is_flag=True, help="Only show what the months would cost.")
@json_option
def reprice(months: tuple[str, ...], everything: bool, dry_run: bool, as_json: bool) -> None:
    """Charge closed months by today's prices and teams."""
    from gpupool.reports.wording import monies

    if bool(months) == everything:
        raise InvalidInput("name the months, like 2026-03, or else give --all")
    answer = connect().reprice(None if everything else months, dry_run=dry_run)
    if as_json:
        print_json(answer)
        return
    for one in answer:
        verb = "already had" if not one.changed else "would get" if dry_run else "now has"
        costs = f": {monies(one.cost_after)} in place of {monies(one.cost_before)}" * one.changed
        print(f"{one.month} {verb} today's terms{costs}")
    if not answer:
        print("every month already has today's terms")


@click.command()
@json_option
def verify(as_json: bool) -> None:
    """Check that guarantees were kept and the hours add up."""
    from gpupool.reports.usage.terminal import verification_page

    verification = connect().verify()
    print_json(verification) if as_json else print_page(verification_page(verification))
    sys.exit(0 if verification.passed else 1)
