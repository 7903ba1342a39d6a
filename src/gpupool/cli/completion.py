"""`completion`, and what the shell is offered."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import click

from gpupool.domain.errors import PoolError

if TYPE_CHECKING:
    from gpupool.client.client import Client

_PATIENCE_S = 1.5
_ENDED_OFFERED = 50
_WORDS = {
    "priority": ("low", "normal", "high", "serving"),
    "on_eviction": ("requeue", "stop"),
    "role": ("admin", "member", "viewer"),
}
_SAFE = re.compile(r"[\w.+-]+")
"""The shell reads whatever is offered as a word of the command."""
_OF_WORKLOADS = ("show", "logs", "wait", "stop", "restart", "rollback", "exec", "forward", "fetch")

_Offer = Callable[[click.Context], Iterable[str]]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and names.

    \b
    bash, zsh:  eval "$(gpupool completion bash)"
    fish:       gpupool completion fish | source
    """
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind is not None
    print(kind(context.find_root().command, {}, "gpupool", "_GPUPOOL_COMPLETE").source())


def offer_names(app: click.Group) -> None:
    for path, command in _commands(app, ()):
        for parameter in command.params:
            if offer := _offer_for(path, parameter):
                parameter.shell_complete = _completer(offer)  # type: ignore[method-assign,assignment]


def _commands(
    command: click.Command, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], click.Command]]:
    yield path, command
    for name, inner in command.commands.items() if isinstance(command, click.Group) else ():
        yield from _commands(inner, (*path, name))


def _offer_for(path: tuple[str, ...], parameter: click.Parameter) -> _Offer | None:
    name, is_argument = parameter.name or "", isinstance(parameter, click.Argument)
    if name == "pool" or (is_argument and path in (("login",), ("logout",))):
        return _logins
    if name in ("after", "after_any", "endpoint") or (
        name == "name" and is_argument and path[0] in _OF_WORKLOADS
    ):
        return _workloads
    if name == "node" or (is_argument and path[0] == "node"):
        return lambda _: (node.name for node in _client().nodes())
    if name == "guarantee":
        return lambda _: (one.name for one in _client().status().guarantees)
    return (
        (lambda _: _WORDS[name]) if name in _WORDS and not isinstance(parameter.type, click.Choice) else None
    )


def _completer(offer: _Offer) -> Callable[[click.Context, str], object]:
    def complete(context: click.Context, begun: str) -> object:
        from click.shell_completion import CompletionItem

        try:
            words = sorted(
                {word for word in offer(context) if word.startswith(begun) and _SAFE.fullmatch(word)}
            )
        except (PoolError, OSError):
            words = []
        return [CompletionItem(word) for word in words]

    return complete


def _client() -> "Client":
    from gpupool.client.client import Client

    return Client(timeout_s=_PATIENCE_S)


def _logins(_: click.Context) -> Iterable[str]:
    from gpupool.client.logins import LOCAL, load

    return LOCAL, *load().pools


def _workloads(context: click.Context) -> Iterable[str]:
    from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIX

    listed = _client().workloads(ended=0 if context.info_name == "stop" else _ENDED_OFFERED)
    return (one.id if one.id.startswith(FOREIGN_PREFIX) else one.name for one in listed)
