"""Checks an uploaded archive and writes it anew, so that any tar reads in it only what was checked."""

import gzip
import io
import tarfile
import zlib
from typing import IO

from gpupool.domain.errors import InvalidInput
from gpupool.domain.upload import MAX_UPLOAD_BYTES, MAX_UPLOAD_ENTRIES

LAST_ENTRY = ".gpupool-whole"
MAX_PATH_BYTES = 1024
_MAX_NAME_BYTES = 255
_MAX_HEADER_BYTES = 32 * 1024
_MAX_HEADERS_BYTES = 256 << 20
_FOLDER, _FILE, _LINK = "folder", "file", "link"


def rewrite(given: IO[bytes], clean: IO[bytes], mtime_s: int) -> None:
    """It keeps folders, files and symbolic links, and nothing that lies under a link."""
    try:
        with (
            gzip.GzipFile(fileobj=given, mode="rb") as unzipped,
            gzip.GzipFile("", "wb", 1, clean, mtime=0) as zipped,
            tarfile.open(mode="w|", fileobj=zipped, format=tarfile.GNU_FORMAT) as target,
        ):
            rationed = _Rationed(unzipped)
            with tarfile.open(mode="r|", fileobj=rationed) as source:  # type: ignore[call-overload]
                _copy(source, target, rationed, mtime_s)
            # Only its end has gzip check its sum.
            while rationed.read(_MAX_HEADER_BYTES // 4):
                continue
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError) as error:
        raise InvalidInput(f"the upload is not a whole tar file in gzip: {error}") from None


class _Rationed:
    """tarfile would hold a header of any length in memory."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self._left_bytes = _MAX_HEADER_BYTES
        self._total_bytes = 0

    def allow(self, file_bytes: int) -> None:
        self._left_bytes = file_bytes + _MAX_HEADER_BYTES

    def read(self, count: int) -> bytes:
        data = self._stream.read(count)
        self._left_bytes -= len(data)
        self._total_bytes += len(data)
        if self._left_bytes < 0 or self._total_bytes > MAX_UPLOAD_BYTES + _MAX_HEADERS_BYTES:
            raise InvalidInput(
                "the upload has far more in its headers or after its end than a tar file needs"
            )
        return data


def _copy(source: tarfile.TarFile, target: tarfile.TarFile, rationed: _Rationed, mtime_s: int) -> None:
    kinds: dict[str, str] = {}
    links, size_bytes = [], 0
    for count, member in enumerate(source, 1):
        entry = _checked(member, kinds)
        size_bytes += entry.size if entry else 0
        if max(count, len(kinds)) > MAX_UPLOAD_ENTRIES:
            raise InvalidInput(f"an upload may have at most {MAX_UPLOAD_ENTRIES:,} files and folders")
        if size_bytes > MAX_UPLOAD_BYTES:
            raise InvalidInput(f"an upload's files may have at most {MAX_UPLOAD_BYTES >> 20} MiB together")
        rationed.allow(entry.size if entry else 0)
        if entry is None:
            continue
        entry.mtime = mtime_s
        if entry.issym():
            links.append(entry)
        else:
            target.addfile(entry, source.extractfile(member) if entry.isreg() else None)
            rationed.allow(0)
    last = tarfile.TarInfo(LAST_ENTRY)
    last.mtime = mtime_s
    # Links come last and deepest first, since a file system may take two spellings for one name.
    for entry in (*sorted(links, key=lambda link: -link.name.count("/")), last):
        target.addfile(entry)


def _checked(member: tarfile.TarInfo, kinds: dict[str, str]) -> tarfile.TarInfo | None:
    """None for the top folder."""
    parts = [part for part in member.name.split("/") if part not in ("", ".")]
    if member.name.startswith("/") or ".." in parts:
        raise _refusal(member, "lies outside its folder")
    if member.issparse() or member.size < 0 or not (member.isreg() or member.isdir() or member.issym()):
        raise _refusal(member, "is no plain file, folder or symbolic link")
    if not parts and member.isdir():
        return None
    entry = tarfile.TarInfo("/".join(parts))
    entry.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    if member.isreg():
        entry.size = member.size
    else:
        entry.type, entry.linkname = member.type, member.linkname if member.issym() else ""
    for path in (entry.name, entry.linkname if entry.issym() else "-"):
        encoded = path.encode(errors="surrogateescape")
        is_long = len(encoded) > MAX_PATH_BYTES or max(map(len, encoded.split(b"/"))) > _MAX_NAME_BYTES
        if is_long or not encoded or b"\0" in encoded or parts[0] == LAST_ENTRY:
            raise _refusal(member, f"has a name that cannot be used. A path may have {MAX_PATH_BYTES} bytes")
    _claim(member, parts, kinds)
    return entry


def _claim(member: tarfile.TarInfo, parts: list[str], kinds: dict[str, str]) -> None:
    path = "/".join(parts)
    kind = _FOLDER if member.isdir() else _LINK if member.issym() else _FILE
    if path in kinds and (kinds[path], kind) != (_FOLDER, _FOLDER):
        raise _refusal(member, "is there twice")
    kinds[path] = kind
    for depth in range(len(parts) - 1, 0, -1):
        parent = "/".join(parts[:depth])
        if (above := kinds.get(parent)) == _FOLDER:
            break
        if above is not None:
            raise _refusal(member, f"lies under a {above}")
        kinds[parent] = _FOLDER


def _refusal(member: tarfile.TarInfo, why: str) -> InvalidInput:
    return InvalidInput(f"the upload's entry {member.name[:200]!r} {why}")
