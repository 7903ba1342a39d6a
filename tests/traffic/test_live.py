"""From a real gateway to the real commands."""

import sys

import httpx
import pytest

from tests.support.live_pool import LivePool
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

POLICY = """
kind: pool
commitments: {year: {gpus: 8, start: 2020-01-01, end: 2990-01-01, price_per_gpu_hour: 2}}
"""
REPLICA = """
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b'{"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":12,"total_tokens":42}}'
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def test_requests_reach_show_usage_and_an_export(tmp_path):
    with LivePool(tmp_path) as pool:
        pool.up(POLICY)
        command = [sys.executable, "-IS", pool.write("replica.py", REPLICA)]
        pool.apply({"kind": "endpoint", "name": "chat", "command": command, "ready": "/health"})
        key, url = pool.client.create_key("chat", name="web"), pool.client.status().gateway_url
        with httpx.Client(headers={"Authorization": f"Bearer {key.secret}"}, trust_env=False) as http:
            for _ in range(3):
                http.post(f"{url}/v1/completions", json={"model": "chat"}, timeout=30).raise_for_status()

        eventually(lambda: pool.client.show("chat").traffic.requests == 3, "the pulses")
        assert "0.0%, 0 of 3" in pool.gpupool("show", "chat").stdout
        eventually(lambda: [one.requests for one in pool.client.usage().keys] == [3], "the tallies")
        (tmp_path / "export.gz").write_bytes(pool.client.export())
        for report in (pool.json("usage"), pool.json("usage", "export.gz")):
            (chat,), (used,) = report["endpoints"], report["keys"]
            assert (used["id"], used["name"]) == (key.id, "web")
            assert (used["input_tokens"], used["output_tokens"]) == (90, 36)
            assert chat["cost_per_million_tokens"] == {"USD": pytest.approx(2 * chat["gpu_hours"] / 126e-6)}
