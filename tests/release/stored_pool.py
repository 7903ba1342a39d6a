"""Runs a real pool on virtual GPUs, and keeps its state and its answers under stored/VERSION.

python -m tests.release.stored_pool

Run it for each release, and keep the folders of earlier ones. Their tokens and keys open nothing else.
"""

import gzip
import json
import shutil
import socket
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import httpx

from gpupool.home import Home
from gpupool.version import VERSION
from tests.support.live_pool import LivePool
from tests.support.waiting import eventually

STORED = Path(__file__).with_name("stored")
SECRET = "the value of a secret"

_POLICY = {
    "kind": "pool",
    "name": "stored",
    "timezone": "Europe/Berlin",
    "commitments": {
        "year": {"gpus": 8, "start": "2020-01-01", "end": "2990-01-01", "price_per_gpu_hour": 210}
    },
    "teams": {
        "product": {"projects": ["chat"], "quota": 2, "max_priority": "serving"},
        "research": {"projects": ["llm"], "members": ["ada"], "quota": 4, "max_priority": "high"},
    },
}
_REPLICA = """
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b'{"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":12}}'
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def _run_jobs(pool):
    def submit(name, command, **spec):
        pool.client.submit({"name": name, "command": command, "project": "llm", **spec})

    submit("done", "sleep 1", gpus=2, env={"NOTE": "größe"}, time_limit="1h")
    submit("failed", "exit 3", retries=1)
    submit("sweep", "true", array=2)
    for name, state in (("done", "succeeded"), ("failed", "failed"), ("sweep", "succeeded")):
        pool.until(name, timeout_s=120, state=state)
    submit("victim", "sleep 3600", gpus=4, priority="low", grace="1s")
    pool.until("victim", state="running")
    submit("urgent", "sleep 1", gpus=4, priority="high")
    pool.until("urgent", state="succeeded")
    pool.until("victim", state="running", evictions=1)
    submit("later", "true", after="victim")


def _serve(pool):
    """Returns the key that was used."""
    client = pool.client
    client.set_secret("MODEL_TOKEN", SECRET, project="chat")
    endpoint = {
        "kind": "endpoint",
        "name": "chat",
        "guarantee": "prod",
        "ready": "/",
        "secrets": ["MODEL_TOKEN"],
    }
    client.apply(endpoint | {"command": ["python3", "-c", _REPLICA]})
    pool.until("chat", state="ready")
    key = client.create_key("chat", name="web", requests_per_minute=600)
    client.revoke_key(client.create_key(project="chat", priority="low").id)
    with httpx.Client(headers={"Authorization": f"Bearer {key.secret}"}, trust_env=False) as http:
        for _ in range(3):
            url = f"{client.status().gateway_url}/v1/completions"
            http.post(url, json={"model": "chat"}, timeout=30).raise_for_status()
    eventually(lambda: [one.requests for one in client.usage().keys] == [3], "the tallies")
    return key


def _answers(home, until):
    token = home.admin_token.read_text().strip()
    paths = [
        *("/workloads?ended=100", "/nodes", "/tokens", "/keys", "/secrets", "/events"),
        *(f"/workloads/{name}" for name in ("done", "failed", "sweep", "urgent")),
        f"/usage?by=team,project,workload&to={quote(until)}",
    ]
    url, headers = f"{home.address.read_text().strip()}/api/v1", {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=url, headers=headers, trust_env=False) as http:
        answers = {path: http.get(path).raise_for_status().json() for path in paths}
    # Only the engine and the monitors know these, and nothing stores them.
    for endpoint in (one for one in answers["/workloads?ended=100"] if one["kind"] == "endpoint"):
        del endpoint["state"], endpoint["reason"], endpoint["reason_code"], endpoint["ready_replicas"]
    for node in answers["/nodes"]:
        del node["health"], node["health_reason"]
    return token, answers


def store(pool, folder):
    home, client = Home(pool.home), pool.client
    pool.up(json.dumps(_POLICY), gpus="3x4")
    client.drain_node("virtual-2", reason="a fan is loud")
    client.apply(_POLICY | {"guarantees": {"prod": {"project": "chat", "gpus": 1}}})
    client.set_secret("HOOK", "http://127.0.0.1:9/", control_plane=True)
    member = client.create_token(user="ada", role="member", expires="30d")
    revoked = client.create_token(user="ben", role="viewer")
    client.revoke_token(revoked.id)
    key = _serve(pool)
    _run_jobs(pool)
    until = datetime.now(UTC).isoformat(timespec="milliseconds")
    time.sleep(1)
    admin, answers = _answers(home, until)
    (folder / "export.jsonl.gz").write_bytes(client.export())
    pool.gpupool("down")
    with closing(sqlite3.connect(home.database)) as database:
        (folder / "pool.sql").write_text("".join(f"{line}\n" for line in database.iterdump()))
    (folder / "settings.json").write_text(home.settings.read_text().strip() + "\n")
    shutil.copyfile(home.secrets_key, folder / "secrets.key")
    known = {
        "stored_ms": time.time_ns() // 1_000_000,
        "until": until,
        "tokens": {"admin": admin, "member": member.secret, "revoked": revoked.secret},
        "key": key.secret,
        "answers": answers,
    }
    (folder / "known.json").write_text(json.dumps(known, indent=1) + "\n")


def _traces_of_this_machine(folder, scratch):
    marks = {scratch, sys.prefix, str(Path.cwd()), f"{Path.home()}/", f"'{socket.gethostname()}'"}
    for path in folder.iterdir():
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        yield from (f"{path.name} holds {mark}" for mark in marks if mark.encode() in content)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (draft := Path(scratch, "stored")).mkdir()
        with LivePool(scratch) as live:
            store(live, draft)
        if traces := list(_traces_of_this_machine(draft, scratch)):
            sys.exit("\n".join(traces))
        shutil.copytree(draft, STORED / VERSION, dirs_exist_ok=True)
