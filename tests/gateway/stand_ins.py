"""A replica and its runner's lifeline, both scripted by the test."""

import json
import secrets
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from gpupool.domain.wire.routes import ReplicaAddress, ReplicaRoute
from gpupool.runner import lifeline_protocol as protocol

STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def whole(body):
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


def sends(data, then_hangs_up=False):
    def answer(call):
        call.send(data)
        if then_hangs_up:
            call.hang_up()

    return answer


def error(status, body=b"sorry"):
    return b"HTTP/1.1 %d Error\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body)


def event(**fields):
    return b"data: %b\n\n" % json.dumps(fields, separators=(",", ":")).encode()


def usage(prompt_tokens, completion_tokens):
    counts = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    return {**counts, "prompt_tokens_details": {"cached_tokens": 0}}


def whole_with_usage(*tokens):
    return whole(json.dumps({"choices": [], "usage": usage(*tokens)}).encode())


class Server:
    """A thread for each connection, on loopback."""

    def __init__(self, port=0):
        self.open = set()
        self.arrivals = []
        self._listener = socket.create_server(("127.0.0.1", port))
        self.port = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    @property
    def accepted(self):
        return len(self.arrivals)

    def hang_up(self):
        for connection in list(self.open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def stop_listening(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()

    def close(self):
        self.stop_listening()
        self.hang_up()

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.open.add(connection)
                self.arrivals.append(connection)
                threading.Thread(target=self._serve_and_close, args=(connection,), daemon=True).start()

    def _serve_and_close(self, connection):
        with connection, suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.serve(connection)
        self.open.discard(connection)


class Lifeline(Server):
    def __init__(self, secret, state, port=0):
        self.secret = secret
        self.state = state
        self._proven = set()
        self._lock = threading.Lock()
        super().__init__(port)

    @property
    def is_held(self):
        return bool(self._proven)

    def say(self, state):
        with self._lock:
            self.state = state
            for connection in self._proven:
                connection.sendall(state + b"\n")

    def serve(self, connection):
        with connection.makefile("rb") as lines:
            nonce = secrets.token_hex(16).encode()
            our_proof = protocol.proof(self.secret, protocol.RUNNER, lines.readline().strip())
            connection.sendall(our_proof + b" " + nonce + b"\n")
            if lines.readline().strip() != protocol.proof(self.secret, protocol.GATEWAY, nonce):
                return
            try:
                with self._lock:
                    self._proven.add(connection)
                    connection.sendall(self.state + b"\n")
                lines.read()
            finally:
                with self._lock:
                    self._proven.discard(connection)


class EagerImpostor(Server):
    """Knows the lifeline's words but not the secret, and says READY whatever it hears."""

    def serve(self, connection):
        nonce = connection.recv(protocol.MAX_LINE_BYTES).strip()
        guess = protocol.proof("a guess", protocol.RUNNER, nonce)
        connection.sendall(guess + b" nonce\n" + protocol.READY + b"\n")
        while connection.recv(protocol.MAX_LINE_BYTES):
            pass


@dataclass
class Call:
    method: str
    target: str
    headers: object
    body: bytes
    connection: socket.socket

    def send(self, data):
        self.connection.sendall(data)

    def hang_up(self):
        self.connection.shutdown(socket.SHUT_RDWR)

    def json(self):
        return json.loads(self.body)


class HttpServer(Server):
    """`answer(call)` writes the raw response. By default its body is the server's name."""

    def __init__(self, name, answer=None, port=0):
        self.calls = []
        self.answer = answer or (lambda call: call.send(whole(name.encode())))
        super().__init__(port)

    def serve(self, connection):
        _RequestParser(connection, ("127.0.0.1", 0), self)


class _RequestParser(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._answer

    def _answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = Call(self.command, self.requestline.split()[1], self.headers, body, self.connection)
        self.server.calls.append(call)
        self.server.answer(call)


def route_to(port, lifeline):
    address = ReplicaAddress("127.0.0.1", port, lifeline.port)
    return ReplicaRoute(f"run-{lifeline.port}", address, lifeline.secret)


class Replica(HttpServer):
    def __init__(self, name, answer=None, state=protocol.READY):
        super().__init__(name, answer)
        self.lifeline = Lifeline(secrets.token_hex(16), state)
        self.route = route_to(self.port, self.lifeline)

    def close(self):
        super().close()
        self.lifeline.close()


class HeldStream:
    """An answer that sends `first`, and `last` once the test releases it."""

    def __init__(self):
        self._released = threading.Event()

    def __call__(self, call):
        call.send(STREAM_HEAD + chunk(b"first"))
        self._released.wait(60)
        call.send(chunk(b"last") + LAST_CHUNK)

    def release(self):
        self._released.set()
