"""The archives that have been uploaded. Each is kept while work needs it, and for a week after."""

import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from gpupool.control.remote import archives
from gpupool.domain.errors import Conflict, NotFound, Unavailable
from gpupool.domain.upload import MAX_ARCHIVE_BYTES

KEPT_S = 7 * 24 * 3600
MAX_KEPT_BYTES = 20 << 30
_KEPT_WHEN_FULL_S = 3600
_LEFT_FOR_THE_DATABASE_BYTES = 256 << 20
_SMALLEST_SHARE_BYTES = 64 << 10
"""So that the limit bounds their number too."""
_SUFFIX = ".tar.gz"


class Shelf:
    def __init__(self, folder: Path, wall_clock_s: Callable[[], float] = time.time) -> None:
        self._folder = folder
        self._wall_clock_s = wall_clock_s

    def size_bytes(self, upload_id: str) -> int:
        """Whoever asks is about to use it, so it is kept for longer."""
        with self.open(upload_id) as file:
            self._renew(file.fileno())
            return os.fstat(file.fileno()).st_size

    def open(self, upload_id: str) -> IO[bytes]:
        try:
            return self._path(upload_id).open("rb")
        except FileNotFoundError:
            raise NotFound(
                f"the pool has no upload {upload_id[:16]}, or no longer. Submit the folder again"
            ) from None

    @contextmanager
    def draft(self, size_bytes: int | None, in_use: Collection[str]) -> Iterator[IO[bytes]]:
        """A nameless file, once there is room for an archive of this size."""
        size_bytes = MAX_ARCHIVE_BYTES if size_bytes is None else size_bytes
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            is_full = self.tidy(in_use, kept_s=math.inf) + size_bytes > MAX_KEPT_BYTES
            if is_full and self.tidy(in_use, kept_s=_KEPT_WHEN_FULL_S) + size_bytes > MAX_KEPT_BYTES:
                raise Conflict(
                    f"the pool keeps its limit of {MAX_KEPT_BYTES >> 30} GiB of uploads. "
                    "Try again an hour after some work that has one has ended"
                )
            if shutil.disk_usage(self._folder).free < 2 * size_bytes + _LEFT_FOR_THE_DATABASE_BYTES:
                raise Unavailable("the control plane's disk is too full to take an upload")
            with tempfile.TemporaryFile(dir=self._folder) as file:
                yield file
        except OSError as error:
            raise Unavailable(f"the control plane cannot keep the upload: {error.strerror}") from None

    def put(self, upload_id: str, given: IO[bytes]) -> None:
        with tempfile.NamedTemporaryFile(dir=self._folder, prefix=".") as clean:
            # A little earlier, or tar would complain on a node whose clock is behind.
            archives.rewrite(given, clean, int(self._wall_clock_s()) - 60)
            clean.flush()
            self._renew(clean.fileno())
            os.fsync(clean.fileno())
            with suppress(FileExistsError):
                os.link(clean.name, self._path(upload_id))

    def tidy(self, in_use: Collection[str], spared: Collection[str] = (), kept_s: float = KEPT_S) -> int:
        """Returns the size of what is left. The `spared` stay but age, so a full shelf can give them up."""
        left_bytes = 0
        for path in self._folder.iterdir() if self._folder.is_dir() else ():
            with suppress(FileNotFoundError):
                facts, upload_id = path.stat(), path.name.removesuffix(_SUFFIX)
                if upload_id in in_use:
                    self._renew(path)
                elif upload_id not in spared and facts.st_mtime < self._wall_clock_s() - kept_s:
                    path.unlink()
                    continue
                left_bytes += max(facts.st_size, _SMALLEST_SHARE_BYTES)
        return left_bytes

    def _renew(self, file: int | Path) -> None:
        now_s = self._wall_clock_s()
        os.utime(file, (now_s, now_s))

    def _path(self, upload_id: str) -> Path:
        return self._folder / f"{upload_id}{_SUFFIX}"
