"""The `gpupool` command. Each command imports what it needs when it runs, so that all start fast."""

import os
import sys
from typing import Annotated

import typer

from gpupool.cli import credentials, lifecycle, pool, submit, workloads
from gpupool.domain.errors import PoolError
from gpupool.version import VERSION

app = typer.Typer(
    help="Run training and inference together on one prioritized pool of GPUs.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

for _command in (lifecycle.demo, lifecycle.up, lifecycle.down, pool.status, submit.apply):
    app.command()(_command)
app.command(context_settings={"allow_interspersed_args": False})(submit.run)
for _report in (workloads.ps, workloads.show, workloads.logs, workloads.wait, workloads.stop):
    app.command()(_report)
for _survey in (pool.nodes, pool.events, pool.usage, pool.verify):
    app.command()(_survey)
app.add_typer(credentials.tokens, name="token")
app.add_typer(credentials.keys, name="key")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gpupool {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Python has none when it is started with `>&-`.
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115 - for as long as the process lives
    # A log may hold any character, whatever the terminal's encoding.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="gpupool")
        finally:
            sys.stdout.flush()
    except PoolError as error:
        print(f"error: {error.message}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        # Or Python would complain again of what stdout did not take, as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if not isinstance(error, BrokenPipeError):
            where = f"{error.filename}: " if error.filename else ""
            print(f"error: {where}{error.strerror or error}", file=sys.stderr)
        sys.exit(1)
