"""A visit to a pod, by the API's `exec` and `portforward`. Each message begins with its channel."""

import json
import socket
from collections.abc import Iterator
from contextlib import suppress

from gpupool.domain.errors import Unavailable
from gpupool.domain.wire import frames
from gpupool.domain.wire.visit import Wanted
from gpupool.engines.kubernetes import marks
from gpupool.engines.kubernetes.api import Api, Refused

_STDIN, _STDOUT, _STDERR, _STATUS, _RESIZE, _CLOSE = b"\0", b"\1", b"\2", b"\3", b"\4", b"\xff"
_PORT_DATA = b"\0"
_END_OF_TYPING = b"\x04"
# What the supervisor did for the pod's own command. Arguments: WORKDIR TERM COMMAND...
_ENTER = """[ -z "$1" ] || cd "$1" || exit 126
[ -z "$2" ] || export TERM="$2"
{ read -r gp_master </gpupool/orders/master; } 2>/dev/null
[ -z "$gp_master" ] || export MASTER_ADDR="$gp_master" PET_MASTER_ADDR="$gp_master"
shift 2
exec "$@"
"""


def visit(api: Api, pod: str, workdir: str | None, wanted: Wanted) -> socket.socket:
    path = f"/api/v1/namespaces/{api.namespace}/pods/{pod}"
    try:
        if wanted.port:
            query = [("ports", str(wanted.port))]
            port = _Port(wanted.port)
            return api.upgrade(f"{path}/portforward", query, "v4.channel.k8s.io", port.encode, port.decode)
        return _execute(api, f"{path}/exec", workdir, wanted)
    except Refused as refusal:
        raise Unavailable(f"Kubernetes refuses: {refusal.message}") from None


def _execute(api: Api, path: str, workdir: str | None, wanted: Wanted) -> socket.socket:
    terminal = wanted.terminal
    words = (
        "/bin/sh",
        "-c",
        _ENTER,
        "gpupool",
        workdir or "",
        terminal.kind if terminal else "",
        *wanted.command,
    )
    query = [("container", marks.CONTAINER), *(("command", word) for word in words)]
    query += [(name, "true") for name in ("stdin", "stdout", "tty" if terminal else "stderr")]

    def encode(kind: bytes, data: bytes) -> Iterator[bytes]:
        if kind == frames.INPUT:
            yield _STDIN + (data or _END_OF_TYPING) if data or terminal else _CLOSE + _STDIN
        elif kind == frames.SIZE and terminal:
            with suppress(ValueError):
                rows, columns = map(int, data.split())
                yield _RESIZE + json.dumps({"Height": rows, "Width": columns}).encode()

    stream = api.upgrade(path, query, "v5.channel.k8s.io", encode, _decode_output)
    if terminal:
        stream.sendall(frames.to_line(frames.SIZE, b"%d %d" % (terminal.rows, terminal.columns)))
    return stream


def _decode_output(message: bytes) -> Iterator[frames.Frame]:
    channel, data = message[:1], message[1:]
    if data and channel in (_STDOUT, _STDERR):
        yield frames.OUTPUT if channel == _STDOUT else frames.ERRORS, data
    elif data and channel == _STATUS:
        yield _ending(data)


def _ending(data: bytes) -> frames.Frame:
    try:
        status = json.loads(data)
        if status["status"] == "Success":
            return frames.EXIT, b"0"
        for cause in status.get("details", {}).get("causes", ()):
            if cause.get("reason") == "ExitCode":
                return frames.EXIT, str(cause["message"]).encode()
        return frames.PROBLEM, str(status["message"]).encode(errors="replace")
    except (ValueError, LookupError, TypeError, AttributeError):
        return frames.PROBLEM, data


class _Port:
    """It has a channel for data and one for errors. The first message of each only names the port."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._opened: set[bytes] = set()

    def encode(self, kind: bytes, data: bytes) -> list[bytes]:
        return [_PORT_DATA + data] if kind == frames.INPUT and data else []

    def decode(self, message: bytes) -> Iterator[frames.Frame]:
        channel, data = message[:1], message[1:]
        if channel not in self._opened:
            self._opened.add(channel)
        elif channel == _PORT_DATA:
            yield frames.OUTPUT, data
        else:
            is_refused = b"connection refused" in data
            yield frames.PROBLEM, b"nothing listens on port %d" % self._number if is_refused else data
