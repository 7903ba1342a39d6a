"""How commands are listed, and what is said of one that does not exist."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

_UNCUT = 1000


class Commands(click.Group):
    """`sections` are headings with their commands. `instead` has what to type for another tool's word."""

    def __init__(
        self,
        *arguments: Any,
        sections: Mapping[str, Sequence[click.Command]] | None = None,
        instead: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(*arguments, **options)
        self._sections, self._instead = sections or {}, instead or {}
        for commands in self._sections.values():
            for command in commands:
                self.add_command(command)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order that a newcomer needs them, not the alphabet's."""
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """A long summary is wrapped, where click would cut it short."""
        width = max(map(len, self.commands))
        for heading, commands in (self._sections or {"Commands": [*self.commands.values()]}).items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(f"{one.name:{width}}", one.get_short_help_str(_UNCUT)) for one in commands]
                )

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if (ours := self._instead.get(args[0])) and not ctx.resilient_parsing:
            ctx.fail(f"No such command '{args[0]}'. Did you mean `{ctx.command_path} {ours}`?")
        return super().resolve_command(ctx, args)
