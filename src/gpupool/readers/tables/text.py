"""From bytes to blocks of whole lines, in UTF-8 and ended by a line feed."""

import codecs
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from gpupool.readers import limits
from gpupool.readers.origin import Origin

_STRAY_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}


class Block(NamedTuple):
    data: bytes
    line: int
    """The number of its first line."""

    def lines(self) -> list[str]:
        return self.data.decode().split("\n")[:-1]

    def without(self, lines: int) -> "Block":
        start = 0
        for _ in range(lines):
            start = self.data.index(b"\n", start) + 1
        return Block(self.data[start:], self.line + lines)


def narrowed(head: bytes, rest: Iterator[bytes], origin: Origin) -> Iterator[bytes]:
    """UTF-16 and UTF-32 become UTF-8. Anything else passes as it is."""
    encoding = json.detect_encoding(head)
    if encoding.startswith("utf-8"):
        yield head.removeprefix(codecs.BOM_UTF8)
        yield from rest
        return
    try:
        yield from (text.encode() for text in codecs.iterdecode(chain([head], rest), encoding))
    except UnicodeDecodeError:
        raise origin.refusal(None, f"this is damaged {encoding.upper()} text. Save it as UTF-8") from None


def blocks_of(chunks: Iterable[bytes], origin: Origin) -> Iterator[Block]:
    line, rest = 1, b""
    for chunk in chunks:
        # A final CR may be half of a CRLF.
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end:
            block = _block(b"".join((rest, memoryview(chunk)[:end])), line, origin)
            line, rest = line + _count_lines(block.data), b""
            if line > limits.MAX_ROWS:
                raise origin.refusal(None, too_many_rows())
            yield block
        rest += chunk[end:]
        if len(rest) > limits.MAX_LINE_BYTES:
            raise origin.refusal(line, too_long())
    if rest:
        yield _block(rest + b"\n", line, origin)


def as_utf8(data: bytes, line: int, origin: Origin) -> bytes:
    if data.isascii():
        return data
    try:
        data.decode()
    except UnicodeDecodeError as error:
        origin.note(
            "this is not UTF-8, and was read as Windows-1252. If names look wrong, save the file as UTF-8",
            line=line + data.count(b"\n", 0, error.start),
        )
        data = data.decode(errors="surrogateescape").translate(_STRAY_BYTES).encode()
    # Files that were joined bring their marks along.
    return data.replace(codecs.BOM_UTF8, b"")


def too_long() -> str:
    limit = limits.in_words(limits.MAX_LINE_BYTES)
    return f"this row is longer than {limit}, which is the limit. Check that the file is a table"


def too_many_rows() -> str:
    return f"it has more than {limits.MAX_ROWS:,} rows, which is the limit. Split it into several files"


def _count_lines(data: bytes) -> int:
    """Twice as fast as `count`, which looks at one byte at a time."""
    return len(data) - len(data.replace(b"\n", b""))


def _block(data: bytes, line: int, origin: Origin) -> Block:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    start = 0
    while start < len(data):
        end = data.rfind(b"\n", start, start + limits.MAX_LINE_BYTES + 1)
        if end < 0:
            raise origin.refusal(line + data.count(b"\n", 0, start), too_long())
        start = end + 1
    return Block(as_utf8(data, line, origin), line)
