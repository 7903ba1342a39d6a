"""Ports of this machine's loopback, each connection to which is carried to a port of a running task."""

import os
import re
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from gpupool.client import remote, streams
from gpupool.client.transport import Transport
from gpupool.domain.errors import Conflict, InvalidInput, PoolError
from gpupool.domain.wire import frames
from gpupool.domain.wire.visit import Wanted

_LOOPBACK = "127.0.0.1"


class Forwarder:
    """It listens at once, so that a port which is taken is found before anything is submitted."""

    def __init__(self, written: Sequence[str]) -> None:
        self._listeners = [(_listen(local), port) for local, port in map(_ports, written)]
        self._last_problem = ""

    def start(self, transport: Transport, name: str, node: str | None, is_the_answer: bool) -> None:
        def visit(port: int) -> socket.socket:
            return remote.visit(transport, name, node, Wanted(port=port))

        if self._listeners:
            # So that a refusal comes now, and not in a browser.
            remote.knock(transport, name, node)
        for listener, port in self._listeners:
            line = f"http://{_LOOPBACK}:{listener.getsockname()[1]} leads to port {port}"
            print(line, file=sys.stdout if is_the_answer else sys.stderr, flush=True)
            threading.Thread(target=self._accept, args=(listener, partial(visit, port)), daemon=True).start()

    def _accept(self, listener: socket.socket, visit: Callable[[], socket.socket]) -> None:
        while True:
            try:
                threading.Thread(target=self._carry, args=(listener.accept()[0], visit), daemon=True).start()
            except OSError:
                time.sleep(0.1)  # until some descriptor is free again

    def _carry(self, connection: socket.socket, visit: Callable[[], socket.socket]) -> None:
        problem = ""
        try:
            with connection, visit() as stream:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                feeder = threading.Thread(target=_feed, args=(stream, connection), daemon=True)
                feeder.start()
                try:
                    streams.follow(stream, lambda _, data: connection.sendall(data))
                finally:
                    streams.hang_up(connection)
                    streams.hang_up(stream)
                    feeder.join()
        except (OSError, streams.CutShort):
            return
        except PoolError as error:
            problem = "" if error.message == frames.TASK_HUNG_UP else error.message
        if problem and problem != self._last_problem:
            # The terminal may be raw.
            print(f"gpupool: cannot forward: {problem}", end="\r\n", file=sys.stderr, flush=True)
        self._last_problem = problem


def _feed(stream: socket.socket, connection: socket.socket) -> None:
    def read(count: int) -> bytes:
        try:
            return connection.recv(count)
        except OSError:
            stream.shutdown(socket.SHUT_RDWR)
            raise

    streams.feed(stream, read)


def _ports(written: str) -> tuple[int, int]:
    match = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", written)
    if not match or not 0 < int(match[2]) < 65536 or int(match[1] or 0) >= 65536:
        raise InvalidInput(
            f"{written[:80]!r} is not a port. Write 8888, or 9000:8888 to have it here as 9000"
        )
    return int(match[1] or match[2]), int(match[2])


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise Conflict(
            f"cannot listen on port {port} here: {os.strerror(error.errno or 0)}. "
            "Write LOCAL:PORT for another, or 0:PORT for any"
        ) from None
