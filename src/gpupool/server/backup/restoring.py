"""Puts a backup into a state folder and a database. All that can be refused is, before anything changes."""

import os
import secrets
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from pwd import struct_passwd
from tempfile import TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING

import msgspec

from gpupool.domain.errors import Conflict, InvalidInput, Unavailable
from gpupool.domain.instants import to_datetime
from gpupool.home import Home, sync_folder, write_private
from gpupool.server import occupancy, settings
from gpupool.server.backup import archive
from gpupool.server.settings import Settings
from gpupool.store import copies
from gpupool.store.database import is_known
from gpupool.store.places import server_at

if TYPE_CHECKING:
    from gpupool.store.postgresql.lock import DatabaseLock

_RECORD_FILES = (archive.RECORD, f"{archive.RECORD}-wal", f"{archive.RECORD}-shm")
_POOL_ID = "control/pool-id"


@dataclass(frozen=True, slots=True)
class Restored:
    taken_at: datetime
    database: str
    unfinished: int
    """Jobs and endpoints, when the backup was taken."""
    replaced: str | None
    """A state folder with the pool that was there."""


def restore(
    home: Home, path: Path, database: str | None, may_replace: bool, may_be_other: bool = False
) -> Restored:
    with archive.opened(path) as backup, ExitStack() as stack:
        wanted = _checked(backup)
        present = _present_settings(home, wanted, may_replace)
        url = _url(home, settings.named_database(database), present)
        service = occupancy.service_account(home, wanted.service_user) if wanted.service_user else None
        lock = _free_lock(url, service, stack) if url else None
        overwrites = lock is not None and _is_overwritten(home, lock, may_replace)
        stack.callback(os.close, occupancy.occupy(home, service))
        record = Path(stack.enter_context(TemporaryDirectory(prefix=".restore-", dir=home.root)), "record")
        unfinished = _unpack_record(backup, record)
        if not may_be_other:
            _check_is_same_pool(home, backup, service)

        aside = _make_aside(home, service) if _holds_anything(home) or overwrites else None
        if aside:
            kept = replace(present or wanted, database=None) if overwrites else present or wanted
            write_private(aside.settings, msgspec.json.encode(kept))
        files = dict(backup.files)
        del files[archive.SETTINGS]
        if lock:
            kept_record = aside.database if aside and overwrites else None
            files[_POOL_ID] = _fill_server(lock, record, service, kept_record).encode()
        home.restoring.touch()
        _swap_files(home, aside, files, service, keeps_id=not overwrites)
        if lock is None:
            _hand_over(record, home.database, service)
        write_private(home.settings, msgspec.json.encode(replace(wanted, database=url)))
        os.sync()
        home.restoring.unlink()
        sync_folder(home.root)
    taken_at = to_datetime(backup.manifest.taken_ms, UTC)
    return Restored(taken_at, str(lock or home.database), unfinished, str(aside.root) if aside else None)


def _checked(backup: archive.Backup) -> Settings:
    if not is_known(backup.manifest.revision):
        raise archive.newer(backup.path, backup.manifest.version)
    backup.check_record()
    try:
        return msgspec.json.decode(backup.files[archive.SETTINGS], type=Settings)
    except msgspec.DecodeError as error:
        raise archive.damaged(backup.path, error) from None


def _present_settings(home: Home, wanted: Settings, may_replace: bool) -> Settings | None:
    if (pid := home.control_plane_pid()) is not None:
        raise Conflict(
            f"the pool in {home.root} is running (pid {pid}). Stop it with `gpupool down`; its work goes on"
        )
    if _holds_anything(home) and not may_replace:
        raise Conflict(f"there is a pool in {home.root}. Add --replace to set it aside")
    present = None
    with suppress(Unavailable):  # damaged settings are a reason to restore
        present = settings.read(home)
    if present and (present.engine, present.service_user) != (wanted.engine, wanted.service_user):
        raise Conflict(
            f"the pool in {home.root} has another engine or service user than the backup's. "
            "Use a new GPUPOOL_HOME"
        )
    return present


def _check_is_same_pool(home: Home, backup: archive.Backup, service: struct_passwd | None) -> None:
    """A pool is known by its keys. Any one of them may have been replaced since."""
    matches = []
    with occupancy.acting_as(service):
        for name in backup.files.keys() & set(archive.KEYS) - {archive.LINK_PORT}:
            with suppress(FileNotFoundError):
                matches.append((home.root / name).read_bytes() == backup.files[name])
    if matches and not any(matches):
        raise Conflict(
            f"{backup.path} is of another pool than the one in {home.root}, whose work the next `up` would "
            "stop. If that is what you want, add --other-pool"
        )


def _holds_anything(home: Home) -> bool:
    """Keys count, also where their database is gone."""
    return home.has_pool or any(os.path.lexists(home.root / name) for name in archive.KEYS)


def _url(home: Home, named: str | None, present: Settings | None) -> str | None:
    if named is None and present is None and home.pool_id.exists():
        raise InvalidInput(f"the pool in {home.root} was on PostgreSQL. Give --database its URL, or `sqlite`")
    return None if named == settings.SQLITE else named or (present.database if present else None)


def _free_lock(url: str, service: struct_passwd | None, stack: ExitStack) -> "DatabaseLock":
    server = server_at(url)
    from gpupool.store.postgresql.lock import DatabaseLock

    lock = stack.enter_context(closing(DatabaseLock(server)))
    with occupancy.acting_as(service):
        if not lock.try_to_take():
            raise Conflict(f"a control plane is running on the database {lock}. Stop it with `gpupool down`")
    return lock


def _is_overwritten(home: Home, lock: "DatabaseLock", may_replace: bool) -> bool:
    tenancy = lock.look()
    if not tenancy.tables:
        return False
    if tenancy.pool_id is None:
        raise Conflict(f"the database {lock} has another program's tables. Give the pool an empty one")
    if home.has_pool and tenancy.pool_id != home.read_pool_id() and not home.restoring.exists():
        raise Conflict(f"the database {lock} holds another record than {home.root} uses. Give an empty one")
    if not may_replace:
        raise Conflict(
            f"the database {lock} holds a pool. Add --replace to set it aside, or give an empty one"
        )
    return True


def _unpack_record(backup: archive.Backup, record: Path) -> int:
    backup.extract_record(record)
    try:
        return copies.prepare_for_restore(record, backup.manifest.revision, backup.manifest.taken_ms)
    except copies.Unsound as error:
        raise archive.damaged(backup.path, error) from None


def _make_aside(home: Home, service: struct_passwd | None) -> Home:
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    aside = Home(Path(mkdtemp(prefix=f"replaced-{stamp}-", dir=home.root)))
    aside.control.mkdir(0o700)
    if service:
        aside.root.chmod(0o755)
        os.chown(aside.control, service.pw_uid, service.pw_gid)
    return aside


def _fill_server(lock: "DatabaseLock", record: Path, service: struct_passwd | None, kept: Path | None) -> str:
    """Returns the pool's id. It is a new one, so that no folder but this can start on that record."""
    from gpupool.store.postgresql.copies import copy_in, copy_out

    pool_id = secrets.token_hex(8)
    with occupancy.acting_as(service):
        lock.claim(lock.look().pool_id or pool_id, on_lost=lambda: None)
        if kept:
            copy_out(lock.server, kept)
    copy_in(record, lock, pool_id, lambda: occupancy.acting_as(service))
    return pool_id


def _swap_files(
    home: Home, aside: Home | None, files: Mapping[str, bytes], service: struct_passwd | None, keeps_id: bool
) -> None:
    with occupancy.acting_as(service):
        if not keeps_id:
            home.pool_id.unlink(missing_ok=True)
        for name in (*_RECORD_FILES, _POOL_ID, *archive.KEYS):
            if aside and os.path.lexists(home.root / name):
                (aside.root / name).parent.mkdir(0o700, exist_ok=True)
                (home.root / name).rename(aside.root / name)
        for name in _RECORD_FILES:
            # What a deleted database has left would be taken for part of the new one.
            (home.root / name).unlink(missing_ok=True)
        for name, content in files.items():
            path = home.root / name
            # What the folder still knows of a Slurm job is newer.
            if not (name.startswith(archive.JOURNAL) and path.exists()):
                path.parent.parent.mkdir(0o700, exist_ok=True)
                path.parent.mkdir(0o700, exist_ok=True)
                write_private(path, content)


def _hand_over(record: Path, target: Path, service: struct_passwd | None) -> None:
    if service:
        os.chown(record, service.pw_uid, service.pw_gid)
    record.rename(target)
