"""Asks a built cluster's keeper: one line of JSON each way, on its Unix socket."""

import json
import socket
from contextlib import suppress
from typing import Any

from gpupool.domain.errors import PoolError, Unavailable

_TIMEOUT_S = 3600.0


def ask(path: str, verb: str, arguments: object) -> Any:
    return opened(exchange(path, json.dumps({"verb": verb, "arguments": arguments}).encode()))


def exchange(path: str, question: bytes) -> bytes:
    try:
        with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as replies:
            link.settimeout(_TIMEOUT_S)
            link.connect(path)
            # A stranger is refused before the question is read, and the refusal says more.
            with suppress(BrokenPipeError):
                link.sendall(question.strip() + b"\n")
            reply = replies.readline()
    except OSError as error:
        return refusal(Unavailable(f"the service gpupool-cluster does not answer: {error.strerror or error}"))
    return reply if reply.endswith(b"\n") else refusal(Unavailable("the service gpupool-cluster has stopped"))


def refusal(error: PoolError) -> bytes:
    return json.dumps({"error": [error.code, error.message, error.field]}).encode() + b"\n"


def opened(reply: bytes) -> Any:
    content = json.loads(reply)
    if "error" not in content:
        return content["answer"]
    code, message, field = content["error"]
    kind = next((kind for kind in PoolError.__subclasses__() if kind.code == code), PoolError)
    raise kind(message, tuple(field))
