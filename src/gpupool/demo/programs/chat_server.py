"""Streams the prompt back a word at a time, in the shape of OpenAI's chat API. There is no model."""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WORD_S = 0.1


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        words = request["messages"][-1]["content"].split()
        for word in words:
            self._send(
                f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': word + ' '}}]})}\n\n"
            )
            time.sleep(WORD_S)
        if request.get("stream_options", {}).get("include_usage"):
            usage = {"prompt_tokens": len(words), "completion_tokens": len(words)}
            self._send(f"data: {json.dumps({'choices': [], 'usage': usage})}\n\n")
        self._send("data: [DONE]\n\n")
        self._send("")

    def _send(self, text: str) -> None:
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        """A line for each request would bury the log."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    _Server(("127.0.0.1", int(os.environ["PORT"])), _Handler).serve_forever()
