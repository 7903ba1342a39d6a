"""Copies the pool's database out and in. It runs as the service user, whose files root must not trust."""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from gpupool.cluster.places import POOL_HOME
from gpupool.home import Home

DATABASE = Home(POOL_HOME).database


def format_of(path: Path) -> str:
    with closing(sqlite3.connect(f"file:{path}?mode=rw", uri=True, timeout=60)) as database:
        return str(database.execute("SELECT version_num FROM alembic_version").fetchone()[0])


def _copy(source: Path, target: Path) -> None:
    with (
        closing(sqlite3.connect(source, timeout=60)) as old,
        closing(sqlite3.connect(target, timeout=60)) as new,
    ):
        old.backup(new)


def main(verb: str) -> None:
    if verb == "format":
        print(format_of(DATABASE), end="")
        return
    with tempfile.NamedTemporaryFile(dir=DATABASE.parent) as copy:
        if verb == "out":
            _copy(DATABASE, Path(copy.name))
            shutil.copyfileobj(copy, sys.stdout.buffer)
        else:
            shutil.copyfileobj(sys.stdin.buffer, copy)
            copy.flush()
            _copy(Path(copy.name), DATABASE)
