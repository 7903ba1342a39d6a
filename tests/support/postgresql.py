"""Debian's PostgreSQL on a Unix socket of its own. `python -m tests.support.postgresql` installs it.

It asks for a password, and sorts text as a person would and not by bytes, as most servers do.
"""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path
from urllib.parse import quote

import psutil
import psycopg
import pytest

from tests.support import apt
from tests.support.fetching import locked
from tests.support.live_pool import is_alive
from tests.support.needs import need_root
from tests.support.waiting import eventually

PASSWORD = "not-for-anyones-eyes"
_NO_CLUSTER = Path("/etc/postgresql-common/createcluster.d/gpupool-tests.conf")


def programs():
    def found():
        return max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)

    with locked("postgresql"):
        if not found():
            need_root("to install PostgreSQL")
            # Or the package would make a cluster for the whole system, and start it.
            _NO_CLUSTER.parent.mkdir(parents=True, exist_ok=True)
            _NO_CLUSTER.write_text("create_main_cluster = false\n")
            try:
                apt.install(["postgresql"])
            finally:
                _NO_CLUSTER.unlink()
    return found().parent


@contextlib.contextmanager
def postgresql(is_durable=False):
    """Unless it `is_durable` it never waits for the disk, which only a crash of the machine would show."""
    server = Postgres(programs(), is_durable)
    try:
        server.initialize()
        server.start()
        yield server
    finally:
        server.stop(signal.SIGQUIT)
        shutil.rmtree(server.folder)


class Postgres:
    def __init__(self, programs, is_durable):
        self._programs, self._is_durable = programs, is_durable
        # Not under pytest's folders, which the server's user cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="gpupool-postgresql-"))
        self.folder.chmod(0o755)
        self.socket = self.folder / ".s.PGSQL.5432"
        self._prefix = ["setpriv", "--pdeathsig=QUIT"]
        if os.geteuid() == 0:
            account = pwd.getpwnam("nobody")
            os.chown(self.folder, account.pw_uid, account.pw_gid)
            self._prefix += [f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]
        self._process = None
        self._numbers = count()

    def initialize(self):
        language = "--encoding=UTF8", "--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en-US"
        command = [*self._prefix, self._programs / "initdb", "--no-sync", "-Uadmin", *language, "data"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        rules = "local all admin trust\nlocal all all scram-sha-256\n"
        (self.folder / "data" / "pg_hba.conf").write_text(rules)

    def start(self):
        options = "-h", "", "-k", self.folder, "-c", "shared_buffers=32MB", *["-F"] * (not self._is_durable)
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                [*self._prefix, self._programs / "postgres", "-D", "data", *options],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        eventually(self._answers, "PostgreSQL", timeout_s=90)
        if not self.admin("SELECT 1 FROM pg_roles WHERE rolname = 'pool'"):
            self.admin(f"CREATE ROLE pool LOGIN PASSWORD '{PASSWORD}'")

    def stop(self, how=signal.SIGINT):
        """SIGKILL goes to all of its processes at once."""
        if self._process is None or self._process.poll() is not None:
            return
        server = psutil.Process(self._process.pid)
        if how == signal.SIGKILL:
            server.suspend()
            children = server.children()
            for child in children:
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            server.kill()
            eventually(lambda: not any(is_alive(child.pid) for child in children), "PostgreSQL to die")
        else:
            server.send_signal(how)
        self._process.wait()

    def new_database(self, options=""):
        """Returns its URL, for an owner with no other rights."""
        name = f"pool{next(self._numbers)}"
        self.admin(f"CREATE DATABASE {name} OWNER pool {options}")
        return f"postgresql://pool:{PASSWORD}@{quote(str(self.folder), safe='')}/{name}"

    def admin(self, statement, database="postgres"):
        with psycopg.connect(host=self.folder, user="admin", dbname=database, autocommit=True) as session:
            cursor = session.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(psycopg.OperationalError):
            return self.admin("SELECT 1")


if __name__ == "__main__":
    try:
        programs()
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(error.msg)
