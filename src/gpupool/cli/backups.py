"""`backup` and `restore`."""

from pathlib import Path

import click

from gpupool.cli.database_option import database_option
from gpupool.cli.terminal import json_option, print_json, tell, warn

_TIME = "%Y-%m-%d %H:%M:%S %Z"


@click.command()
@click.argument("file", type=Path)
@database_option
@json_option
def backup(file: Path, database: str | None, as_json: bool) -> None:
    """Write this machine's pool to a new file, while it runs or not."""
    from gpupool.domain.units import format_bytes
    from gpupool.home import Home
    from gpupool.server.backup.taking import back_up

    if str(file) == "-":
        raise click.UsageError("a backup cannot go to stdout. Name a new file")
    taken = back_up(Home.from_environment(), file.absolute(), database)
    if as_json:
        print_json(taken)
    size = format_bytes(taken.bytes)
    tell(f"Wrote {taken.file} ({size}). It holds the pool's keys, so keep it private.")


@click.command()
@click.argument("file", type=Path)
@database_option
@click.option("--replace", is_flag=True, help="Set aside the pool that is there.")
@click.option("--other-pool", is_flag=True, help="With --replace: also if the backup is not of that pool.")
@json_option
def restore(file: Path, database: str | None, replace: bool, other_pool: bool, as_json: bool) -> None:
    """Bring a pool back from a backup, into SQLite or PostgreSQL."""
    from gpupool.domain.units import count_of
    from gpupool.home import Home
    from gpupool.server.backup import restoring

    done = restoring.restore(Home.from_environment(), file.absolute(), database, replace, other_pool)
    if as_json:
        print_json(done)
    tell(f"Restored the pool of {done.taken_at:{_TIME}} into {done.database}. `gpupool up` starts it.")
    if done.replaced:
        tell(f"The pool that was there is kept in {done.replaced}.")
    warnings = [
        "work that began after that time is stopped, and tokens and keys revoked since are valid again"
    ]
    if done.unfinished and not done.replaced:
        warnings.append(
            "use this copy only once the original pool and its work are gone. On one machine `up` would run "
            "that work a second time, and on a cluster both pools would act on the same jobs"
        )
    if done.unfinished:
        warnings.append(
            f"the backup has {count_of(done.unfinished, 'unfinished workload')}, and one that has ended "
            "since may run again. `gpupool down --stop-work` before `up` stops them all"
        )
    warn(warnings)
