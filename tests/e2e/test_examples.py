"""The files in examples/."""

import re
import shutil
import sys

import httpx
import psutil
import pytest

from gpupool.control.work.containers import check_container
from gpupool.readers.spec_file import read_specs
from tests.e2e.work import EXAMPLES
from tests.support.llama import chat_model, llama_server
from tests.support.waiting import eventually


def spec_of(file):
    (written,) = read_specs(EXAMPLES / file)
    return written.spec


@pytest.mark.parametrize("file", sorted({path.name for path in EXAMPLES.glob("*.yaml")} - {"pool.yaml"}))
def test_each_suits_the_example_pool(file):
    pool, spec = spec_of("pool.yaml"), spec_of(file)
    check_container(pool, spec, owner=None)
    assert spec.project in pool.projects
    if spec.kind == "endpoint":
        assert '--port "$PORT"' in spec.command
        assert "$GPUPOOL_REPLICA_KEY" in spec.command.partition("exec ")[0]


@pytest.mark.slow
@pytest.mark.programs
@pytest.mark.timeout(900)
def test_llama_server_answers_the_gateway_and_nobody_else(fresh):
    (fresh.folder / "model.gguf").symlink_to(chat_model())
    file = fresh.write("endpoint.yaml", (EXAMPLES / "endpoint.yaml").read_text())
    pool = fresh.up((EXAMPLES / "pool.yaml").read_text())
    pool.gpupool("apply", "-f", file, env={"PATH": f"{llama_server().parent}:{pool.env['PATH']}"})
    pool.until("chat", timeout_s=120, state="ready")
    key = pool.gpupool("key", "create", "--endpoint", "chat").stdout.strip()
    (server,) = (one for one in pool.processes() if one.name() == "llama-server")
    environment = psutil.Process(server.pid).environ()

    def ask(url):
        body = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}
        headers = {"Authorization": f"Bearer {key}"}
        return httpx.post(
            f"{url}/v1/chat/completions", json=body, headers=headers, timeout=90, trust_env=False
        )

    assert ask(pool.client.status().gateway_url).raise_for_status().json()["usage"]["completion_tokens"] == 2
    assert ask(f"http://127.0.0.1:{environment['PORT']}").status_code == 401
    assert environment["GPUPOOL_REPLICA_KEY"] not in " ".join(server.cmdline())


# It knows two capitals.
GEOGRAPHER = """
import json, os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = self.rfile.read(int(self.headers["Content-Length"]))
        content = "Lima" if b"Peru" in asked else "It is Paris."
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": content}}]}).encode())
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Model).serve_forever()
"""


@pytest.mark.slow
def test_the_evaluations_wake_an_endpoint_with_a_low_key_and_are_added_up(fresh):
    pool = fresh.up((EXAMPLES / "pool.yaml").read_text())
    server = {"command": [sys.executable, "-IS", "-c", GEOGRAPHER], "replicas": {"min": 0, "max": 2}}
    pool.apply({"kind": "endpoint", "name": "chat", "project": "chat", "guarantee": "chat-prod", **server})
    assert "'normal', 'low'" in pool.gpupool("key", "create", "--priority", "high", status=2).stderr
    key = pool.gpupool("key", "create", "--endpoint", "chat", "--priority", "low").stdout
    pool.gpupool("secret", "set", "EVALUATION_KEY", "--project", "chat", stdin=key)
    file = shutil.copytree(EXAMPLES / "evaluations", pool.folder / "evaluations") / "evaluations.yaml"
    file.write_text(re.sub("http://[^ ]+", pool.client.status().gateway_url, file.read_text()))
    pool.gpupool("apply", "-f", file)

    pool.until("score", timeout_s=100, state="succeeded")
    assert pool.log("score") == "2 of 10 correct\n"
    assert [run.standing for run in pool.client.show("chat").runs] == ["quota"]
    assert any("from 0 to 1 spare replica" in event.message for event in pool.client.events(limit=200))
    eventually(lambda: pool.client.keys()[0].usage.requests == 10, "the key's requests to be booked")
    assert "low priority" in pool.gpupool("key", "list", env={"COLUMNS": "200"}).stdout
