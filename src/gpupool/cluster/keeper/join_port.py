"""The TLS port on which machines join, fetch gpupool, and wait for their manifests."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from gpupool.cluster.keeper import joining
from gpupool.cluster.keeper.keeper import Keeper
from gpupool.cluster.keeper.manifests import Manifests
from gpupool.cluster.machine.installer import PARTS
from gpupool.cluster.messages import Report
from gpupool.domain.errors import InvalidInput, NotFound, PoolError

_LONGEST_BODY_BYTES = 16 * 1024
_HELD_FOR_S = 20.0
_RETRIED_AFTER_S = 5.0
_GATHERED_FOR_S = 0.05
_DOWNLOADS_AT_ONCE = 32

_Body = TypeVar("_Body")


class _Joining(msgspec.Struct):
    secret: str


class JoinPort:
    """Nothing past a request's headers is read before its secret is checked."""

    def __init__(self, keeper: Keeper, manifests: Manifests) -> None:
        self._keeper = keeper
        self._manifests = manifests
        self._changed = asyncio.Event()
        self._downloads = asyncio.Semaphore(_DOWNLOADS_AT_ONCE)
        routes = {"/join": self._join, "/report": self._report, "/manifest": self._manifest}
        self.app = Starlette(
            routes=[
                *(Route(path, answer, methods=["POST"]) for path, answer in routes.items()),
                Route("/parts/{part}", self._part),
            ],
            exception_handlers={PoolError: _refuse, ClientDisconnect: _refuse},
        )

    def tell_of_change(self) -> None:
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    async def _join(self, request: Request) -> Response:
        joining.invited(self._keeper, token := _secret(request))
        if len(secret := (await _body(request, _Joining)).secret) < 32:
            raise InvalidInput("a machine's secret has at least 32 characters")
        return Response(msgspec.json.encode(joining.redeem(self._keeper, token, secret)))

    async def _report(self, request: Request) -> Response:
        await self._hear(request)
        return Response()

    async def _hear(self, request: Request) -> Report:
        joining.speaker(self._keeper, _secret(request))
        joining.hear(self._keeper, _secret(request), report := await _body(request, Report))
        return report

    async def _manifest(self, request: Request) -> Response:
        report = await self._hear(request)
        with suppress(TimeoutError):
            async with asyncio.timeout(_RETRIED_AFTER_S if report.error else _HELD_FOR_S):
                while (changed := self._changed) and self._id_for(request) == report.tried:
                    await changed.wait()
                    await asyncio.sleep(_GATHERED_FOR_S)
        with self._keeper.lock:
            if self._id_for(request) == report.applied:
                return Response(b"null")
            return Response(
                msgspec.json.encode(self._manifests.of(joining.speaker(self._keeper, _secret(request))))
            )

    def _id_for(self, request: Request) -> str:
        with self._keeper.lock:
            return self._manifests.id_of(joining.speaker(self._keeper, _secret(request)))

    async def _part(self, request: Request) -> Response:
        joining.speaker(self._keeper, _secret(request))
        part, roster = request.path_params["part"], self._keeper.roster
        if not any(part in (*one.parts(True), *one.parts(False)) for one in roster.releases):
            raise NotFound("no release of the cluster has that part")
        return StreamingResponse(self._packed(part))

    async def _packed(self, part: str) -> AsyncIterator[bytes]:
        async with self._downloads:
            pipe = asyncio.subprocess.PIPE
            tar = await asyncio.create_subprocess_exec(
                "tar", "-c", "-C", PARTS / part, ".", stdout=pipe, limit=1 << 20
            )
            try:
                while tar.stdout and (chunk := await tar.stdout.read(1 << 20)):
                    yield chunk
                # 1 is a folder that has changed meanwhile, as when bytecode is written.
                if await tar.wait() > 1:
                    raise OSError(f"cannot read {PARTS / part}")
            finally:
                with suppress(ProcessLookupError):
                    tar.kill()


def _secret(request: Request) -> str:
    return request.headers.get("authorization", "")


async def _body(request: Request, kind: type[_Body]) -> _Body:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LONGEST_BODY_BYTES:
            raise InvalidInput(f"a request has at most {_LONGEST_BODY_BYTES} bytes")
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.DecodeError as error:
        raise InvalidInput(str(error)) from None


def _refuse(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), getattr(error, "http_status", 400))
