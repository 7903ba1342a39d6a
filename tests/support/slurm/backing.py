"""What Slurm rests on: munge, and a database without passwords that only the lab's loopback reaches."""

import os
import shutil

from tests.support import fetching
from tests.support.slurm.config import RUN
from tests.support.waiting import eventually

_DATA = f"--datadir={RUN / 'database'}"
_SOCKET = f"--socket={RUN / 'database.socket'}"
_SMALL = ("--innodb-log-file-size=16M", "--innodb-use-native-aio=0", f"--tmpdir={RUN / 'tmp'}")


def start_munge(lab):
    key = RUN / "munge.key"
    lab.namespaces.outside(key).touch(0o600)
    lab.namespaces.outside(key).write_bytes(os.urandom(128))
    files = {"key": key, "seed": RUN / "munge.seed", "log": lab.logs / "munge.log"}
    lab.spawn("munge", ["munged", "--foreground", *(f"--{kind}-file={at}" for kind, at in files.items())])
    eventually(lambda: lab.run(["munge", "--no-input"], check=False).returncode == 0, "munge")


def start_database(lab):
    _install_system_tables(lab)
    server = ["mariadbd", "--no-defaults", "--user=root", "--bind-address=127.0.0.1"]
    lab.spawn("mariadb", [*server, _DATA, _SOCKET, *_SMALL])
    eventually(lambda: query(lab, "SELECT 1", check=False), "MariaDB")


def _install_system_tables(lab):
    """Without them slurmdbd starts, and then finds no associations. Making them is half of a lab's start."""
    data = lab.namespaces.outside(RUN / "database")
    version = lab.run(["mariadbd", "--no-defaults", "--version"]).stdout.split()[2]
    kept = fetching.CACHE / f"mariadb-{version}"
    with fetching.locked("mariadb"):
        if kept.exists():
            shutil.copytree(kept, data)
            return
        open_root = "--auth-root-authentication-method=normal"
        lab.run(["mariadb-install-db", "--no-defaults", _DATA, "--skip-test-db", open_root, *_SMALL])
        with fetching.fresh_folder("mariadb-draft") as draft:
            shutil.copytree(data, draft / "data").rename(kept)


def query(lab, sql, check=True):
    return lab.run(
        ["mariadb", "--no-defaults", _SOCKET, "--skip-column-names"], check=check, input=sql
    ).stdout
