"""Routes for the folders that work runs in."""

import asyncio
import hashlib
import pathlib
from contextlib import ExitStack
from typing import IO, Annotated

from fastapi import APIRouter, Path, Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import ClientDisconnect

from gpupool.api.access import Member
from gpupool.api.bodies import TooLarge
from gpupool.api.services import Plane, ThisProcess
from gpupool.client.folder_marks import Mark, is_same_folder
from gpupool.control.access.rights import require_trusted_with_owner
from gpupool.domain.errors import InvalidInput
from gpupool.domain.upload import ID_PATTERN, MAX_ARCHIVE_BYTES

STALL_TIMEOUT_S = 60.0

router = APIRouter(tags=["uploads"])

_Id = Annotated[str, Path(pattern=ID_PATTERN, description="The SHA-256 of the archive, in lower-case hex.")]
_ARCHIVE = {
    "required": True,
    "content": {"application/gzip": {"schema": {"type": "string", "format": "binary"}}},
}


class UploadInfo(BaseModel):
    id: str
    size_bytes: int


class FolderRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    path: str = Field(pattern=r"^/[^\x00]*$", max_length=4096)
    marks: list[Mark] = Field(
        max_length=2048, description="Inode and disk of the folder, and of each parent."
    )


class FolderComparison(BaseModel):
    same: bool


@router.post("/folders/compare")
def compare_folder(caller: Member, plane: Plane, request: FolderRequest) -> FolderComparison:
    """Whether work would find the caller's own folder under this path, and so needs no upload."""
    require_trusted_with_owner(caller, plane.pool.owner)
    has_folders = plane.pool.spec.engine != "kubernetes"
    return FolderComparison(same=has_folders and is_same_folder(pathlib.Path(request.path), request.marks))


@router.get("/uploads/{upload_id}")
def show_upload(_: Member, process: ThisProcess, upload_id: _Id) -> UploadInfo:
    """An upload that the pool has. It is then kept for another week."""
    return UploadInfo(id=upload_id, size_bytes=process.remote.shelf.size_bytes(upload_id))


@router.put("/uploads/{upload_id}", openapi_extra={"requestBody": _ARCHIVE})
async def upload(
    caller: Member, plane: Plane, process: ThisProcess, upload_id: _Id, request: Request
) -> UploadInfo:
    """Keep a folder, as a tar file in gzip. Work with this id as its `upload` runs in a copy."""
    require_trusted_with_owner(caller, plane.pool.owner)
    remote, declared = process.remote, request.headers.get("content-length")
    size_bytes = None if declared is None else _checked_size(int(declared))
    with remote.uploads.taken_by(caller), ExitStack() as stack:
        file = await asyncio.to_thread(
            lambda: stack.enter_context(remote.shelf.draft(size_bytes, remote.uploads_in_use()))
        )
        if await _receive(request, file) != upload_id:
            raise InvalidInput("the upload's id is not the SHA-256 of what arrived. Send it again")
        file.seek(0)
        await asyncio.to_thread(remote.shelf.put, upload_id, file)
    return UploadInfo(id=upload_id, size_bytes=remote.shelf.size_bytes(upload_id))


async def _receive(request: Request, file: IO[bytes]) -> str:
    digest, size_bytes, pieces = hashlib.sha256(), 0, request.stream()
    try:
        while piece := await asyncio.wait_for(anext(pieces, b""), STALL_TIMEOUT_S):
            size_bytes = _checked_size(size_bytes + len(piece))
            digest.update(piece)
            await asyncio.to_thread(file.write, piece)
    except (TimeoutError, ClientDisconnect):
        raise InvalidInput("the upload stopped before its end. Send it again") from None
    return digest.hexdigest()


def _checked_size(size_bytes: int) -> int:
    if size_bytes > MAX_ARCHIVE_BYTES:
        raise TooLarge(f"an upload's archive may have at most {MAX_ARCHIVE_BYTES >> 20} MiB")
    return size_bytes
