"""`plan`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gpupool.cli import plan_values as values
from gpupool.cli.file_options import FILE, checked_suffix, with_reading_options
from gpupool.cli.plan_values import Parsed, named
from gpupool.cli.terminal import json_option, print_json, print_page, tell, warn
from gpupool.domain.units import parse_duration_ms
from gpupool.readers.sacct_command import EVENTS_COMMAND, SACCT_COMMAND_FOR_A_PLAN

_Command = Callable[..., None]
_DURATION = Parsed(parse_duration_ms)


def _option(
    flag: str, name: str, kind: Parsed[Any], metavar: str, text: str
) -> Callable[[_Command], _Command]:
    """One that takes a name can be given once for each."""
    return click.option(flag, name, type=kind, metavar=metavar, help=text, multiple="=" in metavar)


@click.command(
    epilog=f"\b\nOn Slurm, with nothing else installed:\n  {SACCT_COMMAND_FOR_A_PLAN}\n  {EVENTS_COMMAND}"
)
@click.argument("files", nargs=-1, type=FILE, metavar="[FILE]...")
@click.option("--file", "-f", "policy", type=FILE, help="A pool's file: teams, guarantees and commitments.")
@click.option(
    "--method",
    type=click.Choice(["peak", "replay"]),
    default="replay",
    help="Default: replay, which gives both.",
)
@click.option(
    "--max-wait",
    "max_wait_ms",
    type=Parsed(values.max_wait_ms),
    default="1h",
    metavar="TIME",
    help="For 95% of each team's jobs, or `today` for no worse than now. Default: 1h.",
)
@click.option(
    "--by", "split_by", type=click.Choice(["pool", "team", "project"]), help="What has a separate pool."
)
@_option(
    "--node-gpus",
    "node_gpus",
    named(values.node_gpus, str.lower),
    "[TYPE=]N",
    "Default: the pool's, or else 8.",
)
@_option("--gpu-type", "gpu_type", Parsed(str.lower), "TYPE", "Of rows that give none.")
@_option(
    "--size",
    "sizes",
    named(values.pool_gpus, str.lower),
    "[TYPE=]GPUS",
    "Also replay a shared pool of this size.",
)
@_option("--growth", "growth", Parsed(values.growth), "X", "So many times the work, like 1.5 or 50%.")
@_option(
    "--guarantee",
    "guarantees",
    Parsed(values.guarantee),
    "NAME=GPUS",
    "Resize a guarantee, or give a service one.",
)
@_option(
    "--price",
    "prices",
    named(values.price, str.lower),
    "[TYPE=]X",
    "Of a committed GPU-hour. Default: the commitments'.",
)
@_option(
    "--on-demand-price",
    "on_demand_prices",
    named(values.price, str.lower),
    "[TYPE=]X",
    "Finds the cheapest level to commit to.",
)
@_option(
    "--currency",
    "currency",
    Parsed(values.currency),
    "CODE",
    "Of --price. Default: the commitments', or USD.",
)
@_option(
    "--replica-throughput",
    "throughputs",
    named(values.throughput),
    "[POOL=]X",
    "Requests a second, or like 5000tokens.",
)
@_option("--replica-gpus", "replica_gpus", named(values.node_gpus), "[POOL=]N", "Default: 1.")
@_option("--cold-start", "cold_start_ms", _DURATION, "TIME", "Until a new replica is ready. Default: 2m.")
@click.option(
    "--checkpoint-every",
    "checkpoint_every_ms",
    type=Parsed(values.checkpoint_every_ms),
    default="1h",
    metavar="TIME",
    help="Or `signal`, or `never`. Default: 1h.",
)
@_option("--grace", "grace_ms", _DURATION, "TIME", "That an evicted job takes to leave. Default: 30s.")
@_option("--restart-time", "restart_ms", _DURATION, "TIME", "That it takes to resume. Default: 1m.")
@_option(
    "--availability",
    "availability",
    Parsed(values.availability),
    "X",
    "That spares are sized for. Default: 99%.",
)
@_option(
    "--nodes", "fault_nodes", Parsed(values.pool_gpus), "COUNT", "How many nodes the files of faults cover."
)
@_option("--node-mtbf", "node_mtbf_ms", _DURATION, "TIME", "Between one node's faults, in place of a file.")
@_option("--repair-time", "repair_ms", _DURATION, "TIME", "Goes with --node-mtbf.")
@click.option(
    "--from", "start", metavar="TIME", help="A date, or like 7d in a trace without. Default: the beginning."
)
@click.option("--to", "end", metavar="TIME", help="Not included. Default: the end.")
@with_reading_options
@click.option(
    "--time-unit", type=click.Choice(["ms", "s", "min", "h", "d"]), help="Of times from a trace's beginning."
)
@click.option("--output", "-o", type=FILE, metavar="FILE", help="Write an .html report.")
@click.option("--progress", is_flag=True, hidden=True, help="As lines on stderr, for a program to read.")
@json_option
def plan(output: Path | None, as_json: bool, **asked: Any) -> None:
    """Say how many GPUs one shared pool needs, against separate pools.

    From the running pool's record, or with no server from each FILE: sacct output, an export, or a table of
    jobs, demand, requests or faults.
    """
    from gpupool.cli.plan_source import plan_for

    if output is not None:
        checked_suffix(output, [".html"], asked["files"])
    report = plan_for(asked)
    if as_json:
        print_json(report)
    else:
        from gpupool.reports.plan.terminal import plan_page

        print_page(plan_page(report))
    warn(report.warnings)
    if output is not None:
        from gpupool.reports.plan.page import plan_html
        from gpupool.reports.saving import save

        save(output, plan_html(report).encode())
        tell(f"wrote {output}")
