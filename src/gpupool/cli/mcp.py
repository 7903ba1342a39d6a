"""`mcp`."""

import signal

import click

from gpupool.cli.terminal import connect
from gpupool.domain.errors import InvalidInput


@click.command()
@click.option(
    "--allow-changes",
    is_flag=True,
    help="Also offer tools that submit, stop and restart work, and drain, resume and test nodes.",
)
def mcp(allow_changes: bool) -> None:
    """Let an assistant ask about the pool, with your rights.

    A Model Context Protocol server on stdin and stdout, for an MCP client to start.
    """
    try:
        from gpupool.mcp.catalog import server_for
    except ImportError as error:
        if (error.name or "").startswith("gpupool"):
            raise
        raise InvalidInput(
            f"the SDK for MCP is not installed, or is too old ({error}). "
            'In gpupool\'s own folder, run: pip install ".[mcp]"'
        ) from None
    # Or Ctrl-C would wait for the SDK's thread, which reads until stdin is closed.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    server_for(connect(), allow_changes).run("stdio")
