import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytest.register_assert_rewrite("tests.agent.rig")

from tests.agent.rig import Site  # noqa: E402 - only now are its asserts explained


@pytest.fixture
def site(tmp_path):
    """The control plane's end, with no agent yet."""
    site = Site(tmp_path)
    yield site
    site.kill_agent()
    site.stop_plane()


@pytest.fixture
def live(site):
    site.start_agent()
    yield site
    assert "Traceback" not in site.said()


class _Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(self.server.status)
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(self.server.page)

    def log_message(self, *_):
        pass


@pytest.fixture
def exporter_server():
    """Shows its `page` at its `url`, and keeps the `paths` that were asked for."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Page) as server:
        server.status, server.headers, server.page, server.paths = 200, {}, b"", []
        server.url = f"http://127.0.0.1:{server.server_port}/metrics"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
