"""The real app, control plane and database of a shared pool, over an engine that starts nothing."""

import secrets
from types import SimpleNamespace

from fastapi.testclient import TestClient

from gpupool.api.app import create_app
from gpupool.control.access import credentials
from gpupool.control.loop import ControlLoop
from gpupool.control.plane import ControlPlane
from gpupool.control.pool import Pool
from gpupool.control.remote.service import Remote
from gpupool.control.views.pool_views import Whereabouts
from gpupool.domain.role import Role
from gpupool.domain.wire.traffic import ReplicaHealth
from gpupool.engines.local.inventory import virtual_nodes
from gpupool.engines.protocol import EngineInfo, LogPiece, Observation
from gpupool.store.store import Store

POLICY = {
    "kind": "pool",
    "teams": {
        "product": {"projects": ["chat"], "members": ["member", "viewer"]},
        "research": {"projects": ["llm"], "members": ["outsider"]},
    },
    "users": {user: {"unix_user": user} for user in ("admin", "member", "outsider")},
    "guarantees": {"chat-prod": {"project": "chat", "gpus": 1, "run_as": "chat"}},
}
JOB = {"kind": "job", "name": "train", "project": "chat", "command": "train --private-flag"}
ENDPOINT = {"kind": "endpoint", "name": "serve", "project": "chat", "command": "serve"}


class Api:
    """`member` has the job `train` and the endpoint `serve`, in project chat. `outsider` is in llm."""

    def __init__(self, folder):
        self.now_ms = 1_800_000_000_000
        self.shutdowns = []
        self.agent_contact = None
        self.linked = [("gateway", "http://127.0.0.1:3")]
        self.store = Store(folder / "pool.db")
        self._pool = Pool(self.store, lambda: self.now_ms, secrets.token_hex)
        engine = self._engine()
        gateway = SimpleNamespace(
            publish=lambda routes: None, wait_applied=lambda seconds: True, loads=dict, health=ReplicaHealth
        )
        process = SimpleNamespace(
            whereabouts=lambda: Whereabouts(1, "http://127.0.0.1:1", "http://127.0.0.1:2", None, self.linked),
            warnings=list,
            agent_contact=lambda: self.agent_contact,
            shut_down=lambda caller, stop_work: self.shutdowns.append(caller.user),
        )
        loop = ControlLoop(self._pool, engine, gateway)
        loop.cycle()
        self.plane, self.process = ControlPlane(self._pool, engine, gateway, loop.cycle), process
        process.remote = Remote(self._pool, engine, {}, folder / "uploads", loop.cycle)
        self.app = create_app(self.plane, process)
        self.http = TestClient(self.app, raise_server_exceptions=False)
        self.secrets = {role.value: self.token(role.value, role).secret for role in Role}
        self.secrets["outsider"] = self.token("outsider", Role.MEMBER).secret
        for user, spec in (("admin", POLICY), ("member", JOB), ("member", ENDPOINT)):
            answer = self.call(user, "POST /apply", json={"spec": spec})
            assert answer.status_code == 200, answer.text

    def token(self, user, role, expires=None):
        with self._pool.changing():
            return credentials.create_token(self._pool, "admin", user, role, expires)

    def authenticate_node(self, secret):
        return credentials.authenticate_node(self._pool, secret)

    def call(self, user, request, **options):
        method, path = request.split()
        headers = {"Authorization": f"Bearer {self.secrets[user]}", "Content-Type": "application/json"}
        return self.http.request(method, f"/api/v1{path}", headers=headers, **options)

    def trace(self):
        """Differs after any change."""
        return self.call("admin", "GET /events").json(), list(self.shutdowns)

    def _engine(self):
        observation = Observation(virtual_nodes("2x4", "virtual").nodes, {}, self.now_ms)
        return SimpleNamespace(
            info=EngineInfo("local", "advisory", owner=None),
            cluster=None,
            observe=lambda: observation,
            start=lambda launch: None,
            check_user=lambda unix_user: None,
            read_log=lambda source, offset, limit: LogPiece(offset, b"private output"[offset:]),
        )


def refusal(answer):
    """Checks the shape that every error has, and returns its content."""
    assert 400 <= answer.status_code < 500, (answer.status_code, answer.text[:300])
    assert answer.headers["content-type"] == "application/json"
    [(key, error)] = answer.json().items()
    assert key == "error"
    assert {name: type(value) for name, value in error.items()} == {
        "code": str,
        "message": str,
        "field": list,
    }
    assert 0 < len(error["message"].encode()) < 2000, error["message"][:300]
    return SimpleNamespace(status=answer.status_code, **error)
