"""Shows what a command would change, and asks."""

import sys

import click

from gpupool.cli.terminal import tell
from gpupool.domain.errors import PoolError

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")


def is_approved(changes: list[str], yes: bool, dry_run: bool, as_json: bool) -> bool:
    """False if there is nothing to do. Raises if the answer is no."""
    show = tell if as_json else print
    show("Changes:" if changes else "There is nothing to change.")
    for line in changes:
        show(f"  {line}")
    sys.stdout.flush()
    is_wanted = bool(changes) and not dry_run
    if is_wanted and not yes:
        print("Make these changes? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin is None or sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise PoolError("nothing was changed. Answer yes, or add --yes")
    return is_wanted
