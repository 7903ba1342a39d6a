"""The head's state, copied before an upgrade, and the pool put back for a version before it."""

import os
import shutil
import sys
from datetime import UTC
from pathlib import Path

from gpupool.cluster import places
from gpupool.cluster.keeper import pool_database
from gpupool.cluster.machine.system import run
from gpupool.domain.instants import to_datetime
from gpupool.server.backup import archive

_KEPT = 10
_POOL = "pool.backup"
_COMMAND = "gpupool.cli.main"


def back_up(now_ms: int) -> str:
    folder = places.BACKUPS / to_datetime(now_ms, UTC).strftime("%Y%m%dT%H%M%SZ")
    shutil.rmtree(draft := places.BACKUPS / ".draft", ignore_errors=True)
    places.BACKUPS.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft.mkdir()
    run(*_own(_COMMAND), "backup", draft / _POOL, what="copying the pool's record")
    dump = f"--result-file={draft}/slurm-accounting.sql"
    run("mariadb-dump", "--single-transaction", dump, places.DATABASE, what="copying Slurm's accounting")
    run("tar", "-cf", draft / "keys-and-settings.tar", places.SETTINGS, places.KEEPER_HOME, "/etc/slurm")
    os.sync()
    draft.rename(folder)
    for old in sorted(places.BACKUPS.glob("2*Z"))[:-_KEPT]:
        shutil.rmtree(old)
    return str(folder)


def has_moved_on(backup: str) -> bool:
    """The database has a format that the backup's version cannot open."""
    if not (path := Path(backup) / _POOL).exists():
        return False
    with archive.opened(path) as kept:
        revision = kept.manifest.revision
    user = places.SERVICE_USER
    become = "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"
    return revision != run(*become, *_own(pool_database.__name__), what="reading the pool's record")


def restore(backup: str) -> None:
    run("systemctl", "stop", "gpupool")
    run(*_own(_COMMAND), "restore", "--replace", Path(backup) / _POOL, what="putting the pool's record back")
    run("systemctl", "start", "gpupool")


def _own(module: str) -> tuple[str, ...]:
    """With this very code and its libraries: the release in use may be one that does not work."""
    program = f"import sys; sys.path[:] = {sys.path}; from {module} import main; main()"
    return "env", f"GPUPOOL_HOME={places.POOL_HOME}", sys.executable, "-I", "-S", "-c", program
