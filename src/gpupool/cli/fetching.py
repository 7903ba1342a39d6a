"""Saves what `tar` packs beside a task. It is never unpacked here, since the task chose its contents."""

import os
import sys
import tempfile
from typing import IO

from gpupool.cli.terminal import tell
from gpupool.client import remote, streams
from gpupool.client.transport import Transport
from gpupool.domain.errors import PoolError
from gpupool.domain.units import format_bytes
from gpupool.domain.wire import frames
from gpupool.domain.wire.visit import Wanted

_KEPT_COMPLAINT_BYTES = 600


def save_archive(
    transport: Transport, name: str, node: str | None, paths: tuple[str, ...], target: str
) -> None:
    if target == "-":
        _receive(transport, name, node, paths, sys.stdout.buffer)
        return
    with tempfile.TemporaryDirectory(dir=os.path.dirname(target) or ".", prefix=".fetch-") as folder:
        with open(draft := os.path.join(folder, "draft"), "wb") as file:
            _receive(transport, name, node, paths, file)
        os.replace(draft, target)
    tell(f"gpupool: saved {target}, {format_bytes(os.path.getsize(target))}")


def _receive(
    transport: Transport, name: str, node: str | None, paths: tuple[str, ...], file: IO[bytes]
) -> None:
    errors = streams.ErrorOutput(_KEPT_COMPLAINT_BYTES)

    def take(kind: bytes, data: bytes) -> None:
        if kind == frames.OUTPUT:
            file.write(data)
        else:
            errors.note(data)

    with remote.visit(transport, name, node, Wanted(("tar", "-czf", "-", "--", *paths))) as stream:
        if status := streams.follow(stream, take):
            words = errors.first_line()
            raise PoolError(f"cannot fetch that: {words or f'tar exited with status {status}'}")
