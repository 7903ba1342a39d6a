"""The HTTP server of the stand-ins that speak JSON."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class HangUp(Exception):
    """The connection is closed with no answer."""


@dataclass
class Call:
    method: str
    path: str
    query: dict
    headers: Message
    body: object


@contextmanager
def json_server(answer):
    """`answer(call)` gives (status, body) or (status, body, headers). Its own failure fails the test."""
    failures = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def serve(self):
            url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = json.loads(sent) if sent else None
            try:
                status, reply, *headers = answer(
                    Call(self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, body)
                )
            except HangUp:
                self.close_connection = True
                return
            except Exception as error:
                failures.append(error)
                status, reply, headers = 400, {"message": repr(error)}, []
            data = b"" if reply is None else json.dumps(reply).encode()
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **(headers or [{}])[0]}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
    if failures:
        raise failures[0]
