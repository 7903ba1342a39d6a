"""The head's state, copied before an upgrade, and the pool's database put back for a version before it."""

import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC
from pathlib import Path

from gpupool.cluster import places
from gpupool.cluster.machine.system import run
from gpupool.domain.instants import to_datetime
from gpupool.home import Home

_DATABASE = Home(places.POOL_HOME).database
_KEPT = 10
_KEYS = "secrets.key", "admin-token", "link", "slurm/sealing-key", "slurm/agent-port.pem"


def back_up(now_ms: int) -> str:
    folder = places.BACKUPS / to_datetime(now_ms, UTC).strftime("%Y%m%dT%H%M%SZ")
    shutil.rmtree(draft := places.BACKUPS / ".draft", ignore_errors=True)
    places.BACKUPS.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft.mkdir()
    with closing(_opened(_DATABASE)) as source, closing(sqlite3.connect(draft / _DATABASE.name)) as copy:
        source.backup(copy)
    dump = f"--result-file={draft}/slurm-accounting.sql"
    run("mariadb-dump", "--single-transaction", dump, places.DATABASE, what="copying Slurm's accounting")
    keys = (path for name in _KEYS if (path := _DATABASE.parent / name).exists())
    run(
        "tar",
        "-cf",
        draft / "keys-and-settings.tar",
        places.SETTINGS,
        places.KEEPER_HOME,
        "/etc/slurm",
        *keys,
    )
    os.sync()
    draft.rename(folder)
    for old in sorted(places.BACKUPS.glob("2*Z"))[:-_KEPT]:
        shutil.rmtree(old)
    return str(folder)


def has_moved_on(backup: str) -> bool:
    """The database has a format that the backup's version cannot open."""
    copy = Path(backup) / _DATABASE.name
    return copy.exists() and _format_of(copy) != _format_of(_DATABASE)


def restore(backup: str) -> None:
    """What it replaces is in the backup that this way back began with, or else is kept beside the other."""
    run("systemctl", "stop", "gpupool")
    with closing(_opened(_DATABASE)) as live, closing(_opened(Path(backup) / _DATABASE.name)) as copy:
        with closing(sqlite3.connect(Path(backup) / "replaced.db")) as replaced:
            live.backup(replaced)
        copy.backup(live)
    run("systemctl", "start", "gpupool")


def _opened(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"file:{path}?mode=rw", uri=True, timeout=60)


def _format_of(path: Path) -> str:
    with closing(_opened(path)) as database:
        return str(database.execute("SELECT version_num FROM alembic_version").fetchone()[0])
