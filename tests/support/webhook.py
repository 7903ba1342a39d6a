"""A receiver of alerts on 127.0.0.1."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

PATH = "/services/T000/very-secret"


class Post(NamedTuple):
    at_s: float
    path: str
    headers: object
    body: dict
    status: int


class Webhook(ThreadingHTTPServer):
    """`answers` are given in turn, each a status and headers, and the last for good."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{PATH}"
        self.answers = [(200, {})]
        self.posts = []
        self.may_answer = threading.Event()
        self.may_answer.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self.shutdown()
        self.server_close()

    @property
    def alerts(self):
        """Those in gpupool's own format that it has accepted."""
        return [alert for post in self.posts if post.status == 200 for alert in post.body["alerts"]]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook = self.server
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, headers = hook.answers.pop(0) if len(hook.answers) > 1 else hook.answers[0]
        hook.posts.append(Post(time.monotonic(), self.path, self.headers, body, status))
        hook.may_answer.wait()
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(f"no such path: {self.path}".encode())

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass
