"""This node's kernel log. Its device, unlike dmesg's usual output, tells who wrote each record."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from gpupool.domain.units import count_of, format_duration
from gpupool.health.examination import Check, not_run
from gpupool.health.kernel_log import KernelLog, Message
from gpupool.readers.health.log_lines import unframed

_NAME = "kernel log"
_RECORD_BYTES = 8192
_MOST_READS = 1_000_000
"""A flood can outrun any reader."""


def check_kernel_log(device: Path, since_ms: int) -> Check:
    log, records, first_s = KernelLog(), 0, time.monotonic() - since_ms / 1000
    try:
        for record in _records(device):
            found = unframed(record)
            if found and found.writer == "kernel" and (found.at_s or 0) >= first_s:
                log.add(Message(found.text, found.at_s))
                records += 1
    except OSError as error:
        hint = ". It takes root" if isinstance(error, PermissionError) else ""
        return not_run(_NAME, f"{device}: {error.strerror}{hint}", is_essential=True)
    return Check(
        _NAME, f"{count_of(records, 'record')} of the last {format_duration(since_ms)}", log.symptoms()
    )


def _records(device: Path) -> Iterator[str]:
    fd, rest = os.open(device, os.O_RDONLY | os.O_NONBLOCK), b""
    try:
        for _ in range(_MOST_READS):
            try:
                data = os.read(fd, _RECORD_BYTES)
            except BlockingIOError:
                return
            except BrokenPipeError:
                # The kernel has written over records that were not yet read.
                continue
            if not data:
                return
            *lines, rest = (rest[-_RECORD_BYTES:] + data).split(b"\n")
            yield from (line.decode(errors="replace") for line in lines)
    finally:
        os.close(fd)
