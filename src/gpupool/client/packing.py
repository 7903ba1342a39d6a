"""A folder as an archive. The same files always give the same bytes, and so the same id."""

import gzip
import hashlib
import os
import stat
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from gpupool.client.ignoring import kept_entries
from gpupool.domain.errors import InvalidInput
from gpupool.domain.upload import MAX_UPLOAD_BYTES, MAX_UPLOAD_ENTRIES

_CURE = "Name what the job does not need in .gitignore or .gpupoolignore, and keep data on the pool's storage"


class Archive(NamedTuple):
    id: str
    file: IO[bytes]
    files: int
    size_bytes: int
    """Unpacked."""


@contextmanager
def packed(folder: Path) -> Iterator[Archive]:
    folder = Path(os.path.realpath(folder))
    with tempfile.TemporaryFile() as file:
        try:
            members = _members(folder)
            with (
                gzip.GzipFile("", "wb", 1, file, mtime=0) as zipped,
                tarfile.open(mode="w|", fileobj=zipped, format=tarfile.GNU_FORMAT) as archive,
            ):
                for member in members:
                    _add(archive, member, folder / member.name)
        except OSError as error:
            raise InvalidInput(f"cannot upload {error.filename or folder}: {error.strerror}") from None
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        file.seek(0)
        files = [member for member in members if not member.isdir()]
        yield Archive(digest, file, len(files), sum(member.size for member in files))


def _members(folder: Path) -> list[tarfile.TarInfo]:
    members: list[tarfile.TarInfo] = []
    sizes, counts, size_bytes = Counter[str](), Counter[str](), 0
    for path in kept_entries(folder):
        if (member := _member(path, folder)) is None:
            continue
        members.append(member)
        top = member.name.partition("/")[0]
        sizes[top], counts[top], size_bytes = (
            sizes[top] + member.size,
            counts[top] + 1,
            size_bytes + member.size,
        )
        if size_bytes > MAX_UPLOAD_BYTES:
            raise _too_much(folder, f"{MAX_UPLOAD_BYTES >> 20} MiB", sizes)
        if len(members) > MAX_UPLOAD_ENTRIES:
            raise _too_much(folder, f"{MAX_UPLOAD_ENTRIES:,} files and folders", counts)
    return members


def _too_much(folder: Path, limit: str, shares: Counter[str]) -> InvalidInput:
    return InvalidInput(
        f"{folder} holds more than an upload's limit of {limit}, "
        f"much of it in {shares.most_common(1)[0][0]!r}. {_CURE}"
    )


def _member(path: Path, folder: Path) -> tarfile.TarInfo | None:
    """None for a socket, a pipe or a device."""
    member, facts = tarfile.TarInfo(path.relative_to(folder).as_posix()), path.lstat()
    if stat.S_ISDIR(facts.st_mode):
        member.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(facts.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
        # One that names a file of this very folder by its full path would lead nowhere once it has moved.
        if Path(member.linkname).is_relative_to(folder):
            member.linkname = os.path.relpath(member.linkname, path.parent)
    elif stat.S_ISREG(facts.st_mode):
        member.size, member.mode = facts.st_size, 0o755 if facts.st_mode & stat.S_IXUSR else 0o644
    else:
        return None
    return member


def _add(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    if not member.isreg():
        archive.addfile(member)
        return
    with path.open("rb") as content:
        try:
            archive.addfile(member, content)
        except OSError as error:
            if error.errno is None:
                raise InvalidInput(f"{path} changed while it was being uploaded. Try again") from None
            raise
