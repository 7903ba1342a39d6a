"""What commands share: their usual options, the client, and how they print."""

import signal
import sys
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import RenderableType

    from gpupool.client.client import Client
    from gpupool.client.transport import Transport
    from gpupool.domain.errors import Unavailable

_UNLIMITED_WIDTH = 10_000
_TIMEOUT_S = 120.0

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
name_argument = click.argument("name")
project_option = click.option("--project", help="Pick among projects that use the same name.")


def connect() -> "Client":
    from gpupool.client.client import Client

    return Client(on_outage=say_outage)


def transport() -> "Transport":
    from gpupool.client.transport import Transport

    return Transport(None, None, None, _TIMEOUT_S)


def leave_in_order_on_signals() -> None:
    """So that a job is still stopped, and a terminal put back."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))


def say_outage(error: "Unavailable") -> None:
    tell(f"gpupool: waiting for the control plane to return; Ctrl-C gives up. ({error.message})")


def print_json(answer: object, indent: int = 2) -> None:
    import msgspec

    encoded = msgspec.json.Encoder(decimal_format="number").encode(answer)
    # JSON is UTF-8 whatever the locale.
    click.echo(msgspec.json.format(encoded, indent=indent))


def print_page(page: "RenderableType") -> None:
    """Into a pipe, each row stays on one line."""
    from rich.console import Console

    console = Console(highlight=False, width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    with console.capture() as captured:
        console.print(page)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(warnings: list[str]) -> None:
    for warning in warnings:
        tell(f"warning: {warning}")
