"""The WebSocket of `shell`, `exec` and `forward`. `domain.wire.frames` has its messages."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated

import anyio.to_thread
import msgspec
from fastapi import APIRouter, Depends, WebSocket, WebSocketDisconnect

from gpupool.api.access import Rule, bearer_token
from gpupool.client.streams import Complaints
from gpupool.control.access.credentials import authenticate
from gpupool.control.remote.service import Remote
from gpupool.control.remote.tasks import Destination
from gpupool.domain.errors import InvalidInput, PoolError, Unavailable
from gpupool.domain.role import Caller, Role
from gpupool.domain.wire import frames
from gpupool.domain.wire.visit import Wanted

CHECK_EVERY_S = 3.0
_REQUEST_PATIENCE_S = 30.0
_LEAVING_S = 10.0
_FROM_THE_VISITOR = (frames.INPUT, frames.SIZE)
_FROM_THE_TASK = (frames.OUTPUT, frames.ERRORS, frames.EXIT, frames.PROBLEM)

router = APIRouter()


class _SocketRule(Rule):
    """FastAPI's description of bearer tokens takes only plain requests."""

    async def __call__(self, websocket: WebSocket) -> Caller:  # type: ignore[override]
        return await super().__call__(websocket, None)  # type: ignore[arg-type]


_Member = Annotated[Caller, Depends(_SocketRule((Role.ADMIN, Role.MEMBER)))]


@router.websocket("/workloads/{name}/visit")
async def visit(
    caller: _Member, websocket: WebSocket, name: str, project: str | None = None, node: str | None = None
) -> None:
    remote: Remote = websocket.app.state.process.remote
    token = bearer_token(websocket.headers)

    def check_again(where: Destination) -> None:
        remote.check_again(authenticate(websocket.app.state.plane.pool, token), where)

    with remote.visits.taken_by(caller):
        where = await asyncio.to_thread(remote.destination, caller, name, project, node)
        await websocket.accept()
        with suppress(WebSocketDisconnect):
            await _Visit(websocket, remote, where).serve(caller, partial(check_again, where))


class _Visit:
    def __init__(self, websocket: WebSocket, remote: Remote, where: Destination) -> None:
        self._websocket = websocket
        self._remote = remote
        self._where = where

    async def serve(self, caller: Caller, check_again: Callable[[], None]) -> None:
        try:
            enter = partial(self._remote.visit, caller, self._where, await self._request())
            # An engine that hangs must not take the threads of other requests.
            stream = await anyio.to_thread.run_sync(enter, limiter=anyio.CapacityLimiter(1))
            await self._relay(stream, check_again)
        except PoolError as error:
            await self._websocket.send_bytes(frames.PROBLEM + error.message.encode(errors="replace"))
        # The visitor hangs up first. Input that met a closed socket would reset it, and lose the last output.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LEAVING_S):
                while True:
                    await self._message()
        await self._websocket.close()

    async def _request(self) -> Wanted:
        try:
            message = await asyncio.wait_for(self._message(), _REQUEST_PATIENCE_S)
            if message[:1] != frames.REQUEST:
                raise InvalidInput("a visit begins with its request")
            return msgspec.json.decode(message[1:], type=Wanted)
        except TimeoutError:
            raise InvalidInput("no request came") from None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InvalidInput(f"that is not a request for a visit: {error}") from None

    async def _message(self) -> bytes:
        message = await self._websocket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        return bytes(message.get("bytes") or b"")

    async def _relay(self, stream: socket.socket, check_again: Callable[[], None]) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=stream, limit=frames.MAX_LINE_BYTES)
        duties = self._carry_input(writer), self._carry_output(reader), self._keep_checking(check_again)
        tasks = [asyncio.create_task(duty) for duty in duties]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            writer.transport.abort()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        # If the visitor has gone, nobody is left to hear what else went wrong.
        next(task for task in tasks if task in done).result()

    async def _carry_input(self, writer: asyncio.StreamWriter) -> None:
        while True:
            message = await self._message()
            self._remote.idleness.note_use(self._where.task.run_id)
            if message[:1] in _FROM_THE_VISITOR and not writer.is_closing():
                writer.write(frames.to_line(message[:1], message[1:]))
                with suppress(OSError):
                    await writer.drain()

    async def _carry_output(self, reader: asyncio.StreamReader) -> None:
        complaints = Complaints()
        while line := await _next_line(reader):
            if (frame := frames.from_line(line)) is None or frame[0] not in _FROM_THE_TASK:
                complaints.note(line)
                continue
            self._remote.idleness.note_use(self._where.task.run_id)
            await self._websocket.send_bytes(frame[0] + frame[1][: frames.MAX_FRAME_BYTES - 1])
            if frame[0] in (frames.EXIT, frames.PROBLEM):
                return
        raise Unavailable(str(complaints) or frames.TASK_HUNG_UP)

    async def _keep_checking(self, check_again: Callable[[], None]) -> None:
        while True:
            await asyncio.sleep(CHECK_EVERY_S)
            with suppress(Unavailable):
                await asyncio.to_thread(check_again)
            # While input is backed up nothing is read, and only a write can find that the visitor has gone.
            await self._websocket.send_bytes(frames.OUTPUT)


async def _next_line(reader: asyncio.StreamReader) -> bytes:
    try:
        return await reader.readline()
    except (OSError, ValueError):
        return b""
