"""`reliability`."""

from typing import Any

import click

from gpupool.cli import plan_values as values
from gpupool.cli.file_options import FILE, with_reading_options
from gpupool.cli.plan_values import Parsed
from gpupool.cli.terminal import json_option, print_json, print_page, warn
from gpupool.readers.sacct_command import EVENTS_COMMAND


@click.command(epilog=f"\b\nOn a Slurm cluster, with nothing else installed:\n  {EVENTS_COMMAND}")
@click.argument("files", nargs=-1, type=FILE, metavar="[FILE]...")
@click.option(
    "--nodes", type=Parsed(values.pool_gpus), metavar="N", help="How many nodes the files of faults cover."
)
@click.option(
    "--node-gpus", type=Parsed(values.node_gpus), metavar="N", help="Where those do not say. Default: 8."
)
@click.option("--file", "-f", "policy", type=FILE, help="A pool's file: prices for files of faults.")
@click.option("--price", type=Parsed(values.price), metavar="X", help="Of a GPU-hour, in place of those.")
@click.option("--currency", type=Parsed(values.currency), metavar="CODE", help="Of --price. Default: USD.")
@click.option(
    "--job-gpus", multiple=True, metavar="N,...", help="Advise on checkpoints for jobs of this size."
)
@click.option("--checkpoint-time", metavar="TIME", help="That saving holds a job up. Default: 5m.")
@click.option("--restart-time", metavar="TIME", help="That it takes to resume. Default: 1m.")
@click.option(
    "--from", "start", metavar="TIME", help="A date, or like 7d in a trace without. Default: the beginning."
)
@click.option("--to", "end", metavar="TIME", help="Not included. Default: now, or the files' end.")
@click.option("--month", metavar="YYYY-MM", help="In place of --from and --to.")
@with_reading_options
@click.option(
    "--time-unit", type=click.Choice(["ms", "s", "min", "h", "d"]), help="Of times from a trace's beginning."
)
@json_option
def reliability(as_json: bool, **asked: Any) -> None:
    """Show how often nodes fail, how long repairs take, and what that costs.

    Of the running pool, or with no server of each FILE: an export, sacctmgr's events, or a table of faults.
    """
    from gpupool.cli.reliability_source import ReliabilitySource

    report = ReliabilitySource(**asked).report()
    if as_json:
        print_json(report)
    else:
        from gpupool.reports.reliability.terminal import reliability_page

        print_page(reliability_page(report))
    warn(report.warnings)
