"""Examines a saved file, whatever tools' output it holds. A bug report holds several."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Protocol

from gpupool.health.examination import Check, Examination
from gpupool.health.profiles import Profiles
from gpupool.readers import limits
from gpupool.readers.health import dcgm_json, smi_xml
from gpupool.readers.health.exporter_page import ExporterPage
from gpupool.readers.health.ibstat import Ibstat
from gpupool.readers.health.logs import Log
from gpupool.readers.health.nccl_output import NcclOutput
from gpupool.readers.health.smi_text import SmiText
from gpupool.readers.origin import Origin
from gpupool.readers.tables.source import open_chunks
from gpupool.readers.tables.text import Block, blocks_of, narrowed

MAX_DOCUMENT_BYTES = 16 * limits.MIB

_HEAD_BYTES = 4096
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")
_HINTS = {
    "| Diagnostic ": "this table of dcgmi does not say how grave a failure is. Run `dcgmi diag` with -j",
    "| NVIDIA-SMI ": "this table of nvidia-smi does not tell of health. Run `nvidia-smi -q -x`",
}
_KNOWN = (
    "this is no kernel log, and no output of `nvidia-smi -q`, `nvidia-smi nvlink -s`, `dcgmi diag -j`, "
    "dcgm-exporter, ibstat or nccl-tests"
)


class _LineReader(Protocol):
    def read(self, line: str, number: int) -> None: ...

    def checks(self) -> list[Check]:
        """Empty if no line was of its kind."""


def examine_file(path: Path, profiles: Profiles) -> Examination:
    origin = Origin("stdin" if str(path) == "-" else str(path).encode(errors="replace").decode())
    with open_chunks(path, origin) as chunks:
        blocks: Iterator[Block] = map(_with_plain_spaces, blocks_of(_without_holes(chunks, origin), origin))
        # A last line without a line feed is a block of its own.
        first = list(islice(blocks, 2))
        head = b"".join(one.data.lstrip()[:_HEAD_BYTES] for one in first).decode(errors="replace")
        if not head:
            raise origin.refusal(None, "it is empty. If it is from dmesg, that needs root on most systems")
        blocks = chain(first, blocks)
        if smi_xml.OPENING in head:
            checks = smi_xml.smi_xml_checks(_document(blocks, origin), origin, profiles)
        elif dcgm_json.MARK.search(head):
            checks = dcgm_json.dcgm_checks(_document(blocks, origin), origin)
        else:
            checks = _line_by_line(blocks, origin, profiles)
    if not checks:
        raise origin.refusal(None, next((hint for mark, hint in _HINTS.items() if mark in head), _KNOWN))
    return Examination(origin.name, checks, origin.warnings())


def _without_holes(chunks: Iterator[bytes], origin: Origin) -> Iterator[bytes]:
    """A crash, or a rotation in place, leaves a run of NUL bytes in a log."""
    head = next(chunks, b"")
    if head.startswith(bytes(4)):
        head = head.replace(b"\0", b"")
    for chunk in narrowed(head, chunks, origin):
        yield chunk.replace(b"\0", b"")


def _with_plain_spaces(block: Block) -> Block:
    """Text that is copied from a ticket or a chat has no-break spaces."""
    return block._replace(data=block.data.replace("\N{NO-BREAK SPACE}".encode(), b" "))


def _document(blocks: Iterable[Block], origin: Origin) -> str:
    data = bytearray()
    for block in blocks:
        data += block.data
        if len(data) > MAX_DOCUMENT_BYTES:
            limit = limits.in_words(MAX_DOCUMENT_BYTES)
            raise origin.refusal(None, f"it has more than {limit}, which is the limit for XML and JSON")
    return data.decode()


def _line_by_line(blocks: Iterable[Block], origin: Origin, profiles: Profiles) -> list[Check]:
    log = Log(origin)
    tools: list[_LineReader] = [
        kind(origin, profiles) for kind in (SmiText, Ibstat, NcclOutput, ExporterPage)
    ]
    for block in blocks:
        for number, written in enumerate(block.lines(), block.line):
            line = _COLOUR.sub("", written) if "\x1b" in written else written
            # Any user can put a tool's words into a log.
            if log.read(line, number):
                continue
            if smi_xml.OPENING in line or dcgm_json.MARK.search(line):
                origin.note(
                    "left out the XML or JSON from here on. Give it as a file of its own", line=number
                )
            for tool in tools:
                tool.read(line, number)
    return [check for checks in (log.checks(), *(tool.checks() for tool in tools)) for check in checks]
