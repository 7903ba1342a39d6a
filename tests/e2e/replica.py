"""A small service. `/hold?NAME` answers once a file of that name exists, and any other path at once."""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        while self.path.startswith("/hold?") and not os.path.exists(self.path.partition("?")[2]):
            time.sleep(0.05)
        body = json.dumps({"pid": os.getpid(), "version": os.environ.get("VERSION")}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
