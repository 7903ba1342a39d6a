"""The console's styles, scripts and icon, from the installed package."""

import hashlib
from functools import cache
from importlib.resources import files

from fastapi import APIRouter, Response

from gpupool.domain.errors import NotFound

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

router = APIRouter()


@cache
def _assets() -> dict[str, bytes]:
    found = sorted((files("gpupool.console") / "static").iterdir(), key=lambda file: file.name)
    return {file.name: file.read_bytes() for file in found if file.name.rpartition(".")[2] in _TYPES}


@cache
def edition() -> str:
    """It is in each asset's address, so that a browser can keep them until they change."""
    return hashlib.sha256(b"".join(_assets().values())).hexdigest()[:12]


def address_of(name: str) -> str:
    return f"/static/{edition()}/{name}"


@router.get("/static/{wanted}/{name}")
async def asset(wanted: str, name: str) -> Response:
    if name not in _assets():
        raise NotFound("there is no such file")
    keeping = {"Cache-Control": "max-age=31536000, immutable"} if wanted == edition() else {}
    return Response(_assets()[name], headers=keeping, media_type=_TYPES[name.rpartition(".")[2]])
