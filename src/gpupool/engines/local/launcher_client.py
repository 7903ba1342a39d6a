"""Asking the launcher for something. Each request has its own connection, so any thread may."""

import contextlib
import json
import os
import socket
from collections.abc import Iterator
from typing import Any

from gpupool.domain.errors import Conflict, InvalidInput, Unavailable
from gpupool.engines.local.launcher import names
from gpupool.engines.local.launcher.messages import MAX_REQUEST_BYTES
from gpupool.engines.local.launcher.sockets import connect_to
from gpupool.home import Home

_TIMEOUT_S = 30.0
_REFUSALS = {error.code: error for error in (Conflict, InvalidInput)}


class LauncherGone(Unavailable):
    """No launcher listens, or it left without an answer."""


@contextlib.contextmanager
def _explained(home: Home) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, ConnectionError) as error:
        raise LauncherGone("The pool's launcher is not running.") from error
    except OSError as error:
        log = home.launcher / names.LOG
        raise Unavailable(f"The pool's launcher does not answer ({error}). See {log}.") from error


def connect(home: Home) -> socket.socket:
    with _explained(home):
        return connect_to(home.launcher, names.SOCKET, _TIMEOUT_S)


def exchange(home: Home, connection: socket.socket, op: str, **arguments: object) -> tuple[Any, list[int]]:
    """The launcher's reply, and any descriptors that came with it."""
    request = json.dumps({"op": op, **arguments}).encode() + b"\n"
    if len(request) > MAX_REQUEST_BYTES:
        raise InvalidInput(f"A run's command and environment may take {MAX_REQUEST_BYTES >> 20} MiB at most.")
    line, fds = b"", []
    with _explained(home):
        connection.sendall(request)
        while not line.endswith(b"\n"):
            data, new_fds, _, _ = socket.recv_fds(connection, 65536, 1)
            if not data:
                raise ConnectionResetError
            line += data
            fds += new_fds
    for fd in fds:
        os.set_inheritable(fd, False)
    reply = json.loads(line)
    if "error" in reply:
        raise _REFUSALS.get(reply["error"], Unavailable)(reply["message"])
    return reply, fds


def ask(home: Home, op: str, **arguments: object) -> tuple[Any, list[int]]:
    with connect(home) as connection:
        return exchange(home, connection, op, **arguments)
