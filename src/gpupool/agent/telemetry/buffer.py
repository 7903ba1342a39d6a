"""Readings on disk, until the control plane has them.

The monitor appends to `fresh`. Whoever seals that merges it and gives it the next number, and only then
is it offered, so a repeat is always the same readings. A file is a row of zlib streams, which carry
their own end and checksum. The monitor and the courier may be different processes.
"""

import fcntl
import logging
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from gpupool.agent.telemetry.merging import merged
from gpupool.domain.wire.readings import NodeReading

MOST_BYTES = 256 * 1024 * 1024
MOST_FILES = 7 * 24 * 60
SAMPLES_IN_A_FILE = 60
FRESH = "fresh"
_SAY_AFTER_DROPS = 60

_log = logging.getLogger(__name__)
_decoder = msgspec.msgpack.Decoder(list[NodeReading])


class Buffer:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, exist_ok=True)
        self.folder = folder
        self._fresh = folder / FRESH
        self._fresh_samples = SAMPLES_IN_A_FILE
        """As if full, since nothing may follow what an earlier monitor left half written."""
        self._drops = 0

    def append(self, reading: NodeReading) -> None:
        with self._locked():
            if self._fresh_samples >= SAMPLES_IN_A_FILE:
                self._seal(is_durable=True)
                self._drop_oldest()
            samples, self._fresh_samples = self._fresh_samples, SAMPLES_IN_A_FILE
            with open(self._fresh, "ab") as file:
                samples = samples if file.tell() else 0
                file.write(_packed([reading]))
            self._fresh_samples = samples + 1

    def seal(self) -> None:
        with self._locked():
            self._seal(is_durable=False)

    def sealed(self) -> list[Path]:
        """Oldest first."""
        return [self.folder / name for name in self._sealed_names()]

    def is_empty(self) -> bool:
        with self._locked():
            return not self._fresh.exists() and not self._sealed_names()

    def _sealed_names(self) -> list[str]:
        return sorted(name for name in os.listdir(self.folder) if name.isdecimal())

    def _seal(self, is_durable: bool) -> None:
        if not self._fresh.exists():
            return
        readings = read(self._fresh)
        if len(readings) > 1:
            # On a full disk they stay as they are.
            with suppress(OSError):
                self._rewrite_fresh(merged(readings), is_durable)
        names = self._sealed_names()
        self._fresh.rename(self.folder / f"{int(names[-1]) + 1 if names else 0:012d}")

    def _rewrite_fresh(self, readings: Sequence[NodeReading], is_durable: bool) -> None:
        draft = self.folder / "draft"
        with draft.open("wb") as file:
            file.write(_packed(readings))
            file.flush()
            if is_durable:
                os.fsync(file.fileno())
        draft.replace(self._fresh)

    def _drop_oldest(self) -> None:
        sizes: dict[str, int] = {}
        for name in self._sealed_names():
            with suppress(FileNotFoundError):
                sizes[name] = os.stat(f"{self.folder}/{name}").st_size
        files, size_bytes = len(sizes), sum(sizes.values())
        for name, file_bytes in sizes.items():
            if files <= MOST_FILES and size_bytes <= MOST_BYTES:
                return
            if self._drops % _SAY_AFTER_DROPS == 0:
                _log.warning("%s is full, so the oldest GPU readings are being dropped", self.folder)
            (self.folder / name).unlink(missing_ok=True)
            files, size_bytes, self._drops = files - 1, size_bytes - file_bytes, self._drops + 1

    @contextmanager
    def _locked(self) -> Iterator[None]:
        fd = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            yield
        finally:
            os.close(fd)


def read(path: Path) -> list[NodeReading]:
    """Up to the first damage. Nothing if it was dropped meanwhile."""
    readings: list[NodeReading] = []
    try:
        rest = path.read_bytes()
        while rest:
            stream = zlib.decompressobj()
            data = stream.decompress(rest)
            if not stream.eof:
                raise zlib.error("it was cut short")
            readings += _decoder.decode(data)
            rest = stream.unused_data
    except FileNotFoundError:
        pass
    except (zlib.error, msgspec.DecodeError) as error:
        _log.warning("the GPU readings after the first %d in %s are lost: %s", len(readings), path, error)
    return readings


def _packed(readings: Sequence[NodeReading]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(readings), 1)
