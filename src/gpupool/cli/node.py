"""`gpupool node`: one node's health, and what an admin does to it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from gpupool.cli.groups import Commands
from gpupool.cli.terminal import connect, json_option, name_argument, print_json, print_page

if TYPE_CHECKING:
    from gpupool.domain.views.nodes import NodeDetail

_names_argument = click.argument("names", metavar="NAME...", nargs=-1, required=True)
_when_option = click.option(
    "--when",
    type=click.Choice(["now", "after-checkpoint", "when-idle"]),
    default="when-idle",
    show_default=True,
    help="How soon jobs leave: at once, once they have saved, or when they finish.",
)


@click.group(cls=Commands)
def node() -> None:
    """Show a node's health, or drain, test, repair or resume it."""


@node.command()
@name_argument
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a node's findings, repair, last test and past remedies."""
    from gpupool.reports.nodes import node_page

    detail = connect().node(name)
    print_json(detail) if as_json else print_page(node_page(detail))


@node.command()
@_names_argument
@click.option("--reason", default="", help="Shown with the node.")
@_when_option
@json_option
def drain(names: tuple[str, ...], reason: str, when: str, as_json: bool) -> None:
    """Take nodes out of service until they are resumed. Nothing is repaired meanwhile."""
    _for_each(names, lambda name: connect().drain_node(name, reason=reason, when=when), as_json)


@node.command()
@_names_argument
@json_option
def resume(names: tuple[str, ...], as_json: bool) -> None:
    """Put nodes that gpupool drained back in service, untested."""
    _for_each(names, connect().resume_node, as_json)


@node.command()
@_names_argument
@click.option(
    "--depth", type=click.Choice(["quick", "standard", "deep"]), default="standard", show_default=True
)
@_when_option
@json_option
def test(names: tuple[str, ...], depth: str, when: str, as_json: bool) -> None:
    """Drain nodes, test them, and return those that pass."""
    _for_each(names, lambda name: connect().test_node(name, depth=depth, when=when), as_json)


@node.command()
@_names_argument
@_when_option
@json_option
def reboot(names: tuple[str, ...], when: str, as_json: bool) -> None:
    """Drain nodes, reboot and test them, and return those that pass."""
    _for_each(names, lambda name: connect().reboot_node(name, when=when), as_json)


@node.command()
@_names_argument
@_when_option
@json_option
def replace(names: tuple[str, ...], when: str, as_json: bool) -> None:
    """Drain nodes and have them replaced."""
    _for_each(names, lambda name: connect().replace_node(name, when=when), as_json)


@node.command()
@_names_argument
@json_option
def proceed(names: tuple[str, ...], as_json: bool) -> None:
    """Let repairs go on that a cap or a hold keeps back, or try again what has failed."""
    _for_each(names, connect().proceed_with_node, as_json)


def _for_each(names: tuple[str, ...], change: "Callable[[str], NodeDetail]", as_json: bool) -> None:
    """A name that is mistyped changes no node."""
    from gpupool.reports.pool import node_table

    for name in names[1:]:
        connect().node(name)
    details = [change(name) for name in names]
    print_json(details) if as_json else print_page(node_table(details))
