"""What anyone can send to the control plane's port, before any token is looked at."""

import asyncio
import json
import socket
import threading

import pytest
import uvicorn
from starlette.responses import Response

from gpupool.api import brake, connection
from gpupool.api.brake import Brake
from gpupool.api.connection import MAX_HEAD_BYTES, BoundedConnection


async def count_body(scope, receive, send):
    size, has_more = 0, True
    while has_more:
        message = await receive()
        size, has_more = size + len(message.get("body", b"")), message.get("more_body")
    await Response(str(size))(scope, receive, send)


@pytest.fixture(scope="module")
def address():
    config = uvicorn.Config(count_body, http=BoundedConnection, log_config=None, lifespan="off", ws="none")
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()
        yield listener.getsockname()
        server.should_exit = True
        serving.join()


def exchange(address, request):
    """All that is answered until the connection is closed."""
    answer = b""
    with socket.create_connection(address, timeout=60) as peer:
        try:
            peer.sendall(request)
            while piece := peer.recv(65536):
                answer += piece
        except ConnectionError:
            pass
    return answer


def error_in(answer):
    head, _, body = answer.partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)["error"]["message"]


@pytest.mark.parametrize(
    "start",
    [b"GET /?", b"GET / HTTP/1.1\r\nX: "],
    ids=["an address", "a header"],
)
def test_an_endless_head_is_refused(address, start):
    status, message = error_in(exchange(address, start.ljust(MAX_HEAD_BYTES + 1, b"a")))
    assert (status, "at most 65,536 bytes" in message) == (431, True)


def test_an_endless_trailer_ends_the_connection(address):
    start = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: "
    assert b"200 OK" not in exchange(address, start + b"a" * 16 * MAX_HEAD_BYTES)


def test_the_limit_is_for_each_head_and_not_for_bodies(address):
    head = b"POST / HTTP/1.1\r\nContent-Length: 300000\r\nX: " + b"a" * (MAX_HEAD_BYTES - 200)
    requests = [head + end + bytes(300_000) for end in (b"\r\n\r\n", b"\r\nConnection: close\r\n\r\n")]
    assert exchange(address, b"".join(requests)).count(b"\r\n\r\n300000") == 2


def test_what_is_not_http_is_refused_in_the_usual_shape(address):
    status, message = error_in(exchange(address, b"\x16\x03\x01\x02\x00"))
    assert (status, "TLS has a port of its own" in message) == (400, True)


@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.1\r\nX"])
def test_a_head_that_never_comes_ends_the_connection(address, monkeypatch, sent):
    monkeypatch.setattr(connection, "MAX_HEAD_S", 0.05)
    assert exchange(address, sent) == b""


def test_only_a_flood_of_refused_tokens_is_slowed():
    now_s, waits = 0.0, []

    async def answer(scope, receive, send):
        await send({"type": "http.response.start", "status": scope["status"]})

    async def note(value):
        if isinstance(value, float):
            waits.append(value)

    async def ask(status, times):
        for _ in range(times):
            await braked({"status": status}, None, note)

    braked = Brake(answer, lambda: now_s, note)
    asyncio.run(ask(401, brake.MAX_PROMPT_REFUSALS + 2))
    asyncio.run(ask(200, 5))
    assert waits == [brake.DELAY_S] * 2
    now_s = brake.WINDOW_S
    asyncio.run(ask(401, 1))
    assert len(waits) == 2
