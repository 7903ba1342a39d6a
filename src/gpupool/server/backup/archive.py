"""The file of a backup: a zip archive of a manifest, the record as an SQLite database, settings and keys.

Its members are named as in the state folder, and only those that are listed here can be in it.
"""

import os
import re
import shutil
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from gpupool.domain.errors import InvalidInput

FORMAT = 1
SETTINGS = "settings.json"
RECORD = "control/pool.db"
KEYS = tuple(
    f"control/{name}"
    for name in (
        *("secrets.key", "admin-token", "link/certificate.pem", "link/port"),
        *("slurm/sealing-key", "slurm/agent-port.pem", "kubernetes/id"),
    )
)
LINK_PORT = "control/link/port"
"""The one of them that is no secret, and that two pools may share."""
JOURNAL = "control/slurm/journal"
"""Which of Slurm's jobs each run is."""

_MANIFEST = "gpupool-backup.json"
_JOURNAL_ENTRY = re.compile(rf"{JOURNAL}/\w[\w.-]{{0,200}}\.json", re.ASCII)
_LARGEST_SMALL_BYTES = 16 << 20
# What `zipfile` raises, depending on which byte is wrong.
_DAMAGE = (BadZipFile, zlib.error, struct.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


class _Format(msgspec.Struct, frozen=True):
    format: int
    version: str
    """Of the gpupool that wrote it."""


class Manifest(_Format, frozen=True):
    revision: str
    """Of the record's schema."""
    taken_ms: int
    members: tuple[str, ...]


def write(path: Path, manifest: Manifest, record: Path, files: Mapping[str, bytes]) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in {_MANIFEST: msgspec.json.encode(manifest), **files}.items():
                archive.writestr(name, content)
            archive.write(record, RECORD)
        file.flush()
        os.fsync(file.fileno())


class Backup:
    """Opening it checks all but the record."""

    def __init__(self, path: Path, archive: ZipFile) -> None:
        self.path = path
        self._archive = archive
        if _MANIFEST not in archive.namelist():
            raise InvalidInput(f"{path} is not a backup of gpupool's. `gpupool backup FILE` makes one")
        with _explained(path):
            document = self._read(_MANIFEST)
            if (head := msgspec.json.decode(document, type=_Format)).format > FORMAT:
                raise newer(path, head.version)
            self.manifest = msgspec.json.decode(document, type=Manifest)
            names = self.manifest.members
            if sorted(archive.namelist()) != sorted((_MANIFEST, *names)) or {SETTINGS, RECORD} - set(names):
                raise ValueError("it does not have the files that it lists")
            for name in names:
                if name not in (SETTINGS, RECORD, *KEYS) and not _JOURNAL_ENTRY.fullmatch(name):
                    raise ValueError(f"no backup has a file {name!r}")
            self.files = {name: self._read(name) for name in names if name != RECORD}

    def check_record(self) -> None:
        with _explained(self.path), self._archive.open(RECORD) as member:
            while member.read(1 << 20):
                pass

    def extract_record(self, target: Path) -> None:
        """After `check_record`, so that what fails here is the target's disk."""
        descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "wb") as file, self._archive.open(RECORD) as member:
            shutil.copyfileobj(member, file)
            file.flush()
            os.fsync(file.fileno())

    def _read(self, name: str) -> bytes:
        if self._archive.getinfo(name).file_size > _LARGEST_SMALL_BYTES:
            raise ValueError(f"its {name} is too large")
        return self._archive.read(name)


@contextmanager
def opened(path: Path) -> Iterator[Backup]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    with file:
        try:
            archive = ZipFile(file)
        except _DAMAGE:
            raise InvalidInput(f"{path} is cut short, or is not a backup of gpupool's. Use another") from None
        with archive:
            yield Backup(path, archive)


def newer(path: Path, version: str) -> InvalidInput:
    return InvalidInput(f"{path} was written by a newer gpupool. Install version {version} or later first")


def damaged(path: Path, cause: object) -> InvalidInput:
    return InvalidInput(f"{path} is damaged ({cause}), and nothing was changed. Use another backup")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, msgspec.DecodeError) as error:
        raise damaged(path, error) from None
