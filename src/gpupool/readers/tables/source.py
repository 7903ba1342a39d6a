"""The bytes of a file or pipe, unpacked and within the limits. Nothing is read twice."""

import gzip
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from gpupool.readers import limits
from gpupool.readers.origin import Origin

CHUNK_BYTES = 8 * limits.MIB
_GZIP_MARK = b"\x1f\x8b"


@contextmanager
def open_chunks(path: Path, origin: Origin) -> Iterator[Iterator[bytes]]:
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            if str(path) != "-" and os.fstat(file.fileno()).st_size > limits.MAX_BYTES:
                raise origin.refusal(None, _too_large(limits.MAX_BYTES))
        except IsADirectoryError:
            raise origin.refusal(
                None, f"cannot read it: it is a folder. Name its files, like {path / '*.csv'}"
            ) from None
        except OSError as error:
            raise origin.refusal(None, f"cannot read it: {error.strerror}") from None
        yield _chunks(_Meter(file), origin)


def whole(chunks: Iterable[bytes], origin: Origin) -> bytes:
    parts, size = [], 0
    for chunk in chunks:
        parts.append(chunk)
        size += len(chunk)
        if size > limits.MAX_WHOLE_BYTES:
            raise origin.refusal(None, _too_large(limits.MAX_WHOLE_BYTES))
    return b"".join(parts)


def check_unpacked(packed: int, unpacked: int, most: int, origin: Origin) -> None:
    if unpacked > most:
        raise origin.refusal(None, _too_large(most))
    if unpacked > limits.RATIO_FROM_BYTES and unpacked > limits.MAX_RATIO * packed:
        raise origin.refusal(
            None,
            f"it unpacks to more than {limits.MAX_RATIO} times its size, which is the limit. "
            "If it is real data, unpack it first or save it as plain CSV",
        )


class _Meter:
    """Counts what is taken from a stream, whose first bytes can be looked at beforehand."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._ahead = b""
        self.taken = 0

    def begins_with(self, mark: bytes) -> bool:
        self._ahead = self._file.read(len(mark))
        return self._ahead == mark

    def read(self, size: int, /) -> bytes:
        ahead, self._ahead = self._ahead[:size], self._ahead[size:]
        data = ahead + self._file.read(size - len(ahead))
        self.taken += len(data)
        return data


def _chunks(meter: _Meter, origin: Origin) -> Iterator[bytes]:
    try:
        if not meter.begins_with(_GZIP_MARK):
            yield from _measured(meter, meter, origin)
            return
        with gzip.GzipFile(fileobj=meter, mode="rb") as file:  # type: ignore[call-overload]
            chunks = _measured(file, meter, origin)
            # A bomb is found before any work is spent on what it holds.
            first = [next(chunks, b"") for _ in range(limits.RATIO_FROM_BYTES // CHUNK_BYTES + 1)]
            yield from chain(filter(None, first), chunks)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise origin.refusal(None, "this gzip file is damaged or incomplete. Copy it again") from None
    except OSError as error:
        raise origin.refusal(None, f"cannot read it: {error.strerror}") from None


def _measured(file: _Meter | gzip.GzipFile, meter: _Meter, origin: Origin) -> Iterator[bytes]:
    size = 0
    while chunk := file.read(CHUNK_BYTES):
        size += len(chunk)
        check_unpacked(meter.taken, size, limits.MAX_BYTES, origin)
        yield chunk


def _too_large(most: int) -> str:
    return f"it holds more than {limits.in_words(most)}, which is the limit. Split it into several files"
