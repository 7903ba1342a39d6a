"""Writes a backup. It only reads the pool, so the control plane may be running or not."""

import os
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from pwd import struct_passwd
from tempfile import TemporaryDirectory

import msgspec

from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.instants import to_datetime
from gpupool.home import Home, sync_folder
from gpupool.server import occupancy, settings, succession
from gpupool.server.backup import archive
from gpupool.store import copies
from gpupool.store.places import server_at
from gpupool.version import VERSION


@dataclass(frozen=True, slots=True)
class BackupInfo:
    file: str
    bytes: int
    taken_at: datetime


def back_up(home: Home, path: Path, database: str | None = None) -> BackupInfo:
    """`database` is for a server whose address or password has changed."""
    if not home.has_pool:
        raise InvalidInput(
            f"there is no pool in {home.root}. Run this where the pool is, with its GPUPOOL_HOME"
        )
    if os.path.lexists(path):
        raise InvalidInput(f"{path} exists. Give the backup a new name")
    occupancy.refuse_if_half_restored(home)
    chosen = settings.settle(home, settings.UpRequest(database=settings.named_database(database)))
    service = occupancy.service_account(home, chosen.service_user) if chosen.service_user else None
    journal = _read(home, service, _journal_names(home))
    taken_ms = time.time_ns() // 1_000_000
    try:
        # Beside the backup, so that a pool whose own disk is full can still be saved.
        with TemporaryDirectory(prefix=".gpupool-backup-", dir=path.parent) as scratch:
            record, draft = Path(scratch, "record"), Path(scratch, "draft")
            revision = _copy_record(home, chosen.database, service, record)
            # After the record, since a key is on the disk before anything that needs it.
            files = journal | _read(home, service, [*archive.KEYS, *_journal_names(home)])
            files[archive.SETTINGS] = msgspec.json.encode(replace(chosen, database=None))
            manifest = archive.Manifest(archive.FORMAT, VERSION, revision, taken_ms, (*files, archive.RECORD))
            archive.write(draft, manifest, record, files)
            draft.rename(path)
        sync_folder(path.parent)
    except OSError as error:
        raise Unavailable(f"cannot write {path}: {error.strerror}. Choose another place") from None
    return BackupInfo(str(path), path.stat().st_size, to_datetime(taken_ms, UTC))


def _copy_record(home: Home, url: str | None, service: struct_passwd | None, target: Path) -> str:
    as_service = partial(occupancy.acting_as, service)
    if url is None:
        return copies.copy_file(home.database, target, as_service)
    server = server_at(url)
    from gpupool.store.postgresql.copies import copy_out
    from gpupool.store.postgresql.lock import DatabaseLock

    server.as_its_user = as_service
    with closing(DatabaseLock(server)) as lock:
        succession.check_belongs(home, lock.look(), str(server))
    return copy_out(server, target)


def _journal_names(home: Home) -> list[str]:
    """Read before the record and after it, since an entry comes after its run and goes with it."""
    return [f"{archive.JOURNAL}/{path.name}" for path in (home.root / archive.JOURNAL).glob("[!.]*.json")]


def _read(home: Home, service: struct_passwd | None, names: Iterable[str]) -> dict[str, bytes]:
    files = {}
    with occupancy.acting_as(service):
        for name in names:
            with suppress(FileNotFoundError):
                files[name] = (home.root / name).read_bytes()
    return files
