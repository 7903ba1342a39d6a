"""`agent`."""

import os
import sys
from pathlib import Path

import click

from gpupool.cli.credential_file import CREDENTIAL_FILE, read_credential
from gpupool.domain.errors import InvalidInput


@click.command()
@click.option(
    "--credential",
    required=True,
    type=CREDENTIAL_FILE,
    help="Holds the line from `gpupool token create --node NODE`.",
)
@click.option("--dcgm-exporter", metavar="URL", help="Read the GPUs from there, not through NVML.")
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where a container has the node's /. Default: $GPUPOOL_NODE_ROOT, or /.",
)
@click.option("--spool", hidden=True, type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
def agent(credential: Path, dcgm_exporter: str | None, root: Path | None, spool: Path | None) -> None:
    """Carry this Slurm node's statuses, logs, GPU readings and health to the control plane."""
    import logging
    import signal
    from contextlib import closing

    from gpupool.agent.health.node_root import checked_root
    from gpupool.agent.loop import Agent
    from gpupool.agent.telemetry.exporter_url import checked_exporter_url
    from gpupool.domain.wire.agent_credential import AgentCredential
    from gpupool.runner.slurm_spool import ROOT

    exporter_url = None if dcgm_exporter is None else checked_exporter_url(dcgm_exporter)
    root = checked_root(root)
    parsed = read_credential(credential, AgentCredential.parse, "this node")
    if spool is None and os.geteuid() != 0:
        raise InvalidInput("the agent reads every user's logs, so it must run as root")
    logging.basicConfig(level=logging.INFO, format="gpupool agent: %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with closing(Agent(parsed, spool or Path(ROOT), root, exporter_url)) as running:
        running.run()
