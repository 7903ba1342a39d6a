"""The head's state, copied before an upgrade, and the pool's database put back for a version before it."""

import os
import shutil
from datetime import UTC
from pathlib import Path

import gpupool
from gpupool.cluster import places
from gpupool.cluster.keeper import pool_database
from gpupool.cluster.keeper.pool_database import DATABASE, format_of
from gpupool.cluster.machine.system import run
from gpupool.domain.instants import to_datetime

_KEPT = 10
_KEYS = "secrets.key", "admin-token", "link", "slurm/sealing-key", "slurm/agent-port.pem"


def back_up(now_ms: int) -> str:
    folder = places.BACKUPS / to_datetime(now_ms, UTC).strftime("%Y%m%dT%H%M%SZ")
    shutil.rmtree(draft := places.BACKUPS / ".draft", ignore_errors=True)
    places.BACKUPS.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft.mkdir()
    _as_service_user("out", f">{draft / DATABASE.name}")
    dump = f"--result-file={draft}/slurm-accounting.sql"
    run("mariadb-dump", "--single-transaction", dump, places.DATABASE, what="copying Slurm's accounting")
    keys = (path for name in _KEYS if (path := DATABASE.parent / name).exists())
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
    copy = Path(backup) / DATABASE.name
    return copy.exists() and format_of(copy) != _as_service_user("format")


def restore(backup: str) -> None:
    run("systemctl", "stop", "gpupool")
    _as_service_user("out", f">{backup}/replaced.db")
    _as_service_user("in", f"<{backup}/{DATABASE.name}")
    run("systemctl", "start", "gpupool")


def _as_service_user(verb: str, redirection: str = "") -> str:
    become = f"setpriv --reuid={places.SERVICE_USER} --regid={places.SERVICE_USER} --clear-groups"
    # By its path, and on the bare Python: the release in use may be one that does not work.
    paths = [str(Path(gpupool.__file__).parents[1])]
    program = f"import sys; sys.path += {paths}; from {pool_database.__name__} import main; main('{verb}')"
    return run(
        "sh",
        "-c",
        f'exec {become} python3 -I -S -c "{program}" {redirection}',
        what="copying the pool's record",
    )
