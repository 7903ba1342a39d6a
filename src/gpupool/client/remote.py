"""What the commands need to work from another machine: uploads, and visits to running tasks."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from gpupool.client.folder_marks import marks_of
from gpupool.client.transport import Transport, segment
from gpupool.domain.errors import InvalidInput, NotFound
from gpupool.domain.wire import frames

if TYPE_CHECKING:
    from gpupool.client.packing import Archive
    from gpupool.domain.wire.visit import Wanted


def pool_sees(transport: Transport, folder: str) -> bool:
    """Whether work would find this very folder under this path."""
    real = Path(os.path.realpath(folder))
    body = {"path": os.fsencode(real).decode(errors="replace"), "marks": marks_of(real)}
    answer = transport.request("POST", "/folders/compare", body=body)
    return msgspec.json.decode(answer, type=dict[str, bool])["same"]


def upload(transport: Transport, folder: Path, on_send: Callable[["Archive"], None] = lambda _: None) -> str:
    """Returns its id. One that the pool has already is not sent."""
    from gpupool.client.packing import packed

    with packed(folder) as archive:
        try:
            transport.request("GET", f"/uploads/{archive.id}")
        except NotFound:
            on_send(archive)
            transport.request("PUT", f"/uploads/{archive.id}", body=archive.file)
    return archive.id


def knock(transport: Transport, workload_id: str, node: str | None) -> None:
    """Raises what a visit would be refused with."""
    _stream(transport, workload_id, node).close()


def visit(transport: Transport, workload_id: str, node: str | None, wanted: "Wanted") -> socket.socket:
    if len(request := msgspec.json.encode(wanted)) >= frames.MAX_FRAME_BYTES:
        raise InvalidInput(f"a command may have at most {frames.MAX_FRAME_BYTES >> 20} MiB")
    stream = _stream(transport, workload_id, node)
    with suppress(OSError):
        stream.sendall(frames.to_line(frames.REQUEST, request))
    return stream


def _stream(transport: Transport, workload_id: str, node: str | None) -> socket.socket:
    return transport.stream(f"/workloads/{segment(workload_id)}/visit", {"node": node})
