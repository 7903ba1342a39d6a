"""Glewlwyd's process, from Debian 12's packages, with the database of a new installation."""

import contextlib
import shutil
import socket
import sqlite3
import subprocess

from tests.support import apt
from tests.support.fetching import CACHE, fresh_folder, locked
from tests.support.waiting import eventually

_CONFIG = """
bind_address = "127.0.0.1"
port = {port}
external_url = "http://127.0.0.1:{port}"
api_prefix = "api"
login_url = "login.html"
log_mode = "console"
log_level = "INFO"
cookie_secure = 0
session_key = "GLEWLWYD_{port}"
admin_scope = "g_admin"
profile_scope = "g_profile"
hash_algorithm = "SHA512"
database = {{ type = "sqlite3"; path = "{database}"; }}
user_module_path = "{tree}/modules/user"
user_middleware_module_path = "{tree}/modules/user_middleware"
client_module_path = "{tree}/modules/client"
user_auth_scheme_module_path = "{tree}/modules/scheme"
plugin_module_path = "{tree}/modules/plugin"
static_files_path = "{tree}/webapp/"
static_files_mime_types = (
    {{ extension = ".html"; mime_type = "text/html"; }},
    {{ extension = ".css"; mime_type = "text/css"; }},
    {{ extension = ".js"; mime_type = "application/javascript"; }},
    {{ extension = ".json"; mime_type = "application/json"; }}
)
"""
# Users get a `groups` property, passwords are quick to check, and the administrator stays signed in.
_ADJUSTMENTS = """
UPDATE g_user_module_instance SET gumi_parameters = json_set(
    gumi_parameters,
    '$."data-format".groups', json('{"multiple": true, "read": true, "write": true}'),
    '$."pbkdf2-iterations"', 1000
);
UPDATE g_client_module_instance
    SET gcmi_parameters = json_set(gcmi_parameters, '$."pbkdf2-iterations"', 1000);
UPDATE g_scope SET gs_password_max_age = 0;
"""


def unpacked():
    """With that release's loader and libraries, so it runs on any other. The host gets no service."""
    tree = CACHE / "glewlwyd-bookworm"
    with locked("glewlwyd"):
        if not tree.exists():
            with fresh_folder("glewlwyd-packages") as work:
                for package in apt.download("bookworm", ["glewlwyd", "dbconfig-no-thanks"], work / "debs"):
                    if package.name.startswith(("glewlwyd", "lib", "zlib", "fonts-")):
                        subprocess.run(["dpkg-deb", "--extract", package, work / "root"], check=True)
                _gather(work / "root", work / "tree")
                (work / "tree").rename(tree)
    return tree


def _gather(root, tree):
    (tree / "lib").mkdir(parents=True)
    for library in (*root.glob("lib/*/*.so*"), *root.glob("usr/lib/*/*.so*")):
        library.rename(tree / "lib" / library.name)
    (root / "usr/bin/glewlwyd").rename(tree / "glewlwyd")
    (root / "usr/lib/glewlwyd").rename(tree / "modules")
    (tree / "modules/user_middleware").mkdir()
    (root / "usr/share/dbconfig-common/data/glewlwyd/install/sqlite3").rename(tree / "schema.sql")
    share = root / "usr/share/glewlwyd"
    (share / "templates/config.json").replace(share / "webapp/config.json")
    # Copied, since it has links into other packages.
    shutil.copytree(share / "webapp", tree / "webapp")


@contextlib.contextmanager
def glewlwyd(folder):
    """Gives its origin."""
    tree = unpacked()
    folder.mkdir(parents=True, exist_ok=True)
    database, config, log = (folder / f"glewlwyd.{suffix}" for suffix in ("db", "conf", "log"))
    _create_database(database, (tree / "schema.sql").read_text())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config.write_text(_CONFIG.format(port=port, tree=tree, database=database))
    (loader,) = tree.glob("lib/ld-linux*")
    command = [loader, "--library-path", tree / "lib", tree / "glewlwyd", f"--config-file={config}"]
    with log.open("w") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def is_listening():
        assert process.poll() is None, log.read_text()
        return "Glewlwyd started" in log.read_text()

    try:
        eventually(is_listening, "Glewlwyd to listen")
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def _create_database(path, schema):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA synchronous = OFF; {schema} {_ADJUSTMENTS}")
        # Otherwise each of a sign-in's many writes waits for the disk several times.
        database.execute("PRAGMA journal_mode = WAL")
