"""The file, and what a restore refuses. test_restored_pool.py has pools that run."""

import json
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from gpupool.cluster import places
from gpupool.cluster.keeper import backups as keepers_backups
from gpupool.domain.errors import Conflict, InvalidInput, Unavailable
from gpupool.domain.event import Event
from gpupool.home import Home
from gpupool.server import occupancy, settings
from gpupool.server.backup import archive, restoring
from gpupool.server.backup.restoring import restore
from gpupool.server.backup.taking import back_up
from gpupool.store.changes import Changes
from gpupool.store.database import create_schema, latest_revision
from gpupool.store.places import server_at
from gpupool.store.postgresql.lock import DatabaseLock
from gpupool.store.store import Store
from tests.store.records import contents, execute, fill_every_table, transaction
from tests.support.postgresql import PASSWORD

MANIFEST = "gpupool-backup.json"
ENTRY = f"{archive.JOURNAL}/j-1.json"


def new_pool(folder, revision=None):
    (home := Home(folder)).control.mkdir(parents=True)
    home.settings.write_bytes(msgspec.json.encode(settings.Settings(port=1234)))
    with transaction(home.database) as connection:
        create_schema(connection, revision or latest_revision())
    for name in (*archive.KEYS, ENTRY):
        (home.root / name).parent.mkdir(parents=True, exist_ok=True)
        (home.root / name).write_text(f"{name} of {folder}")
    return home


def record_of(home):
    url = settings.read(home).database
    return server_at(url) if url else home.database


def restorable(home):
    rows = contents(record_of(home))
    rows["marks"] = [row for row in rows["marks"] if row.name != "restored"]
    return rows, {name: (home.root / name).read_bytes() for name in archive.KEYS}


def all_files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "lock"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    home = new_pool(tmp_path_factory.mktemp("original") / "home")
    fill_every_table(home.database)
    back_up(home, home.root.parent / "backup")
    return home


@pytest.fixture
def backup(original):
    return original.root.parent / "backup"


def rewritten(backup, path, files=None, **manifest):
    with zipfile.ZipFile(backup) as old, zipfile.ZipFile(path, "w") as new:
        members = {name: old.read(name) for name in old.namelist()} | (files or {})
        listed = {"members": [name for name in members if name != MANIFEST]}
        members[MANIFEST] = json.dumps(json.loads(members[MANIFEST]) | listed | manifest)
        for name, content in members.items():
            new.writestr(name, content)
    return path


@pytest.mark.slow
def test_every_row_and_key_goes_to_postgresql_and_back(original, backup, postgres, tmp_path):
    there, back = Home(tmp_path / "there"), Home(tmp_path / "back")
    restore(there, backup, postgres.new_database(), may_replace=False)
    back_up(there, tmp_path / "second")
    restore(back, tmp_path / "second", None, may_replace=False)

    assert restorable(there) == restorable(original) == restorable(back)
    assert all(restorable(back)[0].values())
    assert (there.database.exists(), settings.read(back)) == (False, settings.read(original))
    made = (backup, tmp_path / "second", there.settings, back.database, back.secrets_key, back.root / ENTRY)
    assert {path.stat().st_mode & 0o777 for path in made} == {0o600}
    with zipfile.ZipFile(tmp_path / "second") as second:
        assert not any(PASSWORD.encode() in second.read(name) for name in second.namelist())
    with closing(Store(record_of(there))) as store:
        store.commit(Changes(events=[Event(1, "kind", "ana", "subject", "next")]), 1)
        assert store.events(None, 1)[0].id == 2**40 + 2


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_a_backup_is_of_one_moment_while_the_pool_writes(kind, request, tmp_path):
    home = new_pool(tmp_path / "home")
    if kind == "postgresql":
        back_up(home, tmp_path / "move")
        restore(home, tmp_path / "move", request.getfixturevalue("postgres").new_database(), may_replace=True)
    is_done, has_begun = threading.Event(), threading.Event()

    def write():
        with closing(Store(record_of(home))) as store:
            for count in range(1, 10**6):
                store.commit(Changes(marks={"count": count}, events=[Event(1, "k", "a", "s", "m")]), 1)
                has_begun.set()
                if is_done.is_set():
                    return

    (writer := threading.Thread(target=write)).start()
    try:
        assert has_begun.wait(60)
        back_up(home, tmp_path / "backup")
    finally:
        is_done.set()
        writer.join()
    restore(copy := Home(tmp_path / "copy"), tmp_path / "backup", None, may_replace=False)
    marked = execute(copy.database, "SELECT at_ms FROM marks WHERE name = 'count'")
    assert marked == execute(copy.database, "SELECT count(*) FROM events")


@pytest.mark.slow
def test_an_older_record_is_copied_as_it_is_and_migrated_on_its_way_to_a_server(postgres, tmp_path):
    home, url = new_pool(tmp_path / "home"), postgres.new_database()
    home.database.unlink()
    home.pool_id.write_text("old")
    with closing(DatabaseLock(server_at(url))) as lock:
        lock.claim("old", pytest.fail)
        with transaction(lock) as connection:
            create_schema(connection, "4")
            connection.exec_driver_sql("INSERT INTO keys VALUES ('k', 'digest', 'chat', 'e', 'ana', 5, NULL)")
    back_up(home, tmp_path / "backup", url)
    on_file, on_server = Home(tmp_path / "file"), Home(tmp_path / "server")
    restore(on_file, tmp_path / "backup", None, may_replace=False)
    restore(on_server, tmp_path / "backup", postgres.new_database(), may_replace=False)
    records = server_at(url), on_file.database, record_of(on_server)
    revisions = [execute(one, "SELECT * FROM alembic_version")[0][0] for one in records]
    assert revisions == ["4", "4", latest_revision()]
    assert execute(records[2], "SELECT id, priority FROM keys") == [("k", "normal")]


def test_a_backup_that_is_cut_short_or_has_a_wrong_byte_restores_nothing_wrong(backup, tmp_path):
    whole, path, refusals = backup.read_bytes(), tmp_path / "damaged", 0
    with archive.opened(backup) as sound:
        wanted = sound.manifest, sound.files
    for at in range(0, len(whole), 29):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            path.write_bytes(content)
            try:
                with archive.opened(path) as found:
                    found.check_record()
                    # Such as in a member's date.
                    assert (found.manifest, found.files, len(content)) == (*wanted, len(whole))
            except InvalidInput:
                refusals += 1
    assert refusals > 1.8 * len(whole) / 29


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2, "version": "7.0", "members": "of another shape"}, "Install version 7.0"),
        ({"revision": "9999", "version": "7.0"}, "Install version 7.0"),
        ({"revision": "1"}, "not of the version that it says"),
        ({"members": ["settings.json"]}, "does not have the files that it lists"),
        ({"files": {"../outside": b"x"}}, "no backup has a file"),
        ({"files": {f"{archive.JOURNAL}/../../../../outside.json": b"x"}}, "no backup has a file"),
        ({"files": {"launcher/spool/run": b"x"}}, "no backup has a file"),
        ({"files": {archive.RECORD: b"no database" * 99}}, "not a database"),
        ({"files": {archive.SETTINGS: b"[]"}}, "is damaged"),
    ],
)
def test_a_newer_or_wrong_archive_changes_nothing(backup, tmp_path, changes, cause):
    home, path = new_pool(tmp_path / "home"), rewritten(backup, tmp_path / "wrong", **changes)
    before = all_files(tmp_path)
    with pytest.raises(InvalidInput, match=cause):
        restore(home, path, None, may_replace=True)
    assert all_files(tmp_path) == before


def test_other_files_are_refused(original, backup, tmp_path):
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as other:
        other.writestr("photo.jpg", "...")
    causes = {
        tmp_path / "other.zip": "not a backup",
        original.database: "not a backup",
        tmp_path: "directory",
    }
    for path, cause in causes.items():
        with pytest.raises(InvalidInput, match=cause):
            restore(Home(tmp_path / "home"), path, None, may_replace=False)
    assert not (tmp_path / "home").exists()
    with pytest.raises(InvalidInput, match="exists"):
        back_up(original, backup)
    with pytest.raises(InvalidInput, match="there is no pool"):
        back_up(Home(tmp_path / "home"), tmp_path / "backup")


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_what_was_there_is_replaced_only_when_told_and_can_come_back(
    kind, request, original, backup, tmp_path
):
    home = new_pool(tmp_path / "home")
    execute(home.database, "INSERT INTO marks VALUES ('mine', 1)")
    if kind == "postgresql":
        back_up(home, tmp_path / "move")
        url = request.getfixturevalue("postgres").new_database()
        restore(home, tmp_path / "move", url, may_replace=True)
        with pytest.raises(Conflict, match=r"holds a pool\. Add --replace"):
            restore(Home(tmp_path / "new"), backup, url, may_replace=False)
        with closing(DatabaseLock(server_at(url))) as lock:
            assert lock.try_to_take()
            with pytest.raises(Conflict, match="a control plane is running"):
                restore(Home(tmp_path / "new"), backup, url, may_replace=True)
    before = restorable(home)
    with pytest.raises(Conflict, match="Add --replace"):
        restore(home, backup, None, may_replace=False)
    with pytest.raises(Conflict, match=r"is of another pool than the one in .* add --other-pool"):
        restore(home, backup, None, may_replace=True)
    assert restorable(home) == before

    aside = restore(home, backup, None, may_replace=True, may_be_other=True).replaced
    assert (restorable(home), home.database.exists()) == (restorable(original), kind == "sqlite")
    assert (home.root / ENTRY).read_text().endswith(f"of {home.root}")
    back_up(Home(Path(aside)), tmp_path / "undo")
    restore(home, tmp_path / "undo", None, may_replace=True, may_be_other=True)
    assert restorable(home) == before


def test_a_pool_that_has_a_new_admin_token_is_still_the_same(tmp_path):
    back_up(home := new_pool(tmp_path / "home"), tmp_path / "backup")
    home.admin_token.write_text("new")
    assert restore(home, tmp_path / "backup", None, may_replace=True).replaced


def test_keys_without_a_database_are_not_overwritten_either(backup, tmp_path):
    (home := new_pool(tmp_path / "home")).database.unlink()
    with pytest.raises(Conflict, match="Add --replace"):
        restore(home, backup, None, may_replace=False)
    aside = Home(Path(restore(home, backup, None, may_replace=True, may_be_other=True).replaced))
    assert aside.secrets_key.read_text().endswith(f"of {home.root}")


def test_a_restore_that_is_cut_short_keeps_the_pool_down_until_it_is_repeated(
    original, backup, tmp_path, monkeypatch
):
    home = new_pool(tmp_path / "home")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(restoring, "_hand_over", lambda *_: 1 / 0) or restore(home, backup, None, True, True)
    with pytest.raises(Unavailable, match="was cut short"):
        occupancy.refuse_if_half_restored(home)
    restore(home, backup, None, may_replace=True)
    occupancy.refuse_if_half_restored(home)
    assert restorable(home) == restorable(original)


@pytest.mark.slow
def test_a_built_clusters_keeper_goes_back_through_the_same_commands(tmp_path, monkeypatch):
    home, real_run = new_pool(tmp_path / "home"), keepers_backups.run

    def run(*command, **options):
        # This host has no units, no MariaDB and no service user.
        return real_run(*command[command.index("env") :], **options) if "env" in command else ""

    monkeypatch.setattr(keepers_backups, "run", run)
    monkeypatch.setattr(places, "POOL_HOME", home.root)
    monkeypatch.setattr(places, "BACKUPS", tmp_path / "backups")
    folder = keepers_backups.back_up(0)
    execute(home.database, "UPDATE alembic_version SET version_num = '9999'")
    assert keepers_backups.has_moved_on(folder)
    keepers_backups.restore(folder)
    assert not keepers_backups.has_moved_on(folder)
