"""This version opens what each release stored, answers as that release did, and carries on."""

import json
import secrets
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient

from gpupool.api.app import create_app
from gpupool.control.access.vault import Vault
from gpupool.control.loop import ControlLoop
from gpupool.control.plane import ControlPlane
from gpupool.control.pool import Pool
from gpupool.domain.credentials import digest_of
from gpupool.domain.units import MINUTE_MS
from gpupool.engines.local.inventory import virtual_nodes
from gpupool.home import Home
from gpupool.ledger.question import Question
from gpupool.ledger.statement import draw_up
from gpupool.readers.export_file import read_exports
from gpupool.server import settings
from gpupool.store.store import Store
from gpupool.version import VERSION
from tests.release.stored_pool import SECRET, STORED
from tests.simulation.engine import SimulatedEngine
from tests.simulation.world import SimulatedGateway


class Reopened:
    """Over a simulated engine, at the moment that it was stored."""

    def __init__(self, folder, root):
        self.folder, self.known = folder, json.loads((folder / "known.json").read_text())
        self.now_ms, home = self.known["stored_ms"], Home(root)
        home.control.mkdir()
        with closing(sqlite3.connect(home.database)) as database:
            database.executescript((folder / "pool.sql").read_text())
        shutil.copyfile(folder / "secrets.key", home.secrets_key)
        shutil.copyfile(folder / "settings.json", home.settings)
        chosen = settings.settle(home, settings.UpRequest())
        nodes = virtual_nodes(chosen.virtual_gpus, chosen.virtual_gpu_type).nodes
        self.engine = SimulatedEngine(nodes, lambda: self.now_ms)
        self.gateway = SimulatedGateway(lambda step: None)
        self.store = Store(home.database)
        owner = self.known["answers"]["/tokens"][0]["user"]
        self.pool = Pool(self.store, lambda: self.now_ms, secrets.token_hex, owner, Vault(home.secrets_key))
        self.loop = ControlLoop(self.pool, self.engine, self.gateway)
        plane = ControlPlane(self.pool, self.engine, self.gateway, self.loop.cycle)
        self.http = TestClient(create_app(plane, SimpleNamespace()))

    def get(self, path, token="admin"):
        return self.http.get(
            f"/api/v1{path}", headers={"Authorization": f"Bearer {self.known['tokens'][token]}"}
        )


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    stored = Reopened(request.param, tmp_path)
    with stored.http:
        yield stored
    stored.store.close()


def as_of(old, new):
    """`new`, without the fields that have been added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_of(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_of, old, new))
    return new


def test_this_release_is_among_them():
    assert (STORED / VERSION).is_dir(), "run `python -m tests.release.stored_pool`"


def test_it_answers_as_it_did(stored):
    for path, old in stored.known["answers"].items():
        new = stored.get(path).json()
        if path == "/events":
            new = new[: len(old)]  # it went on to stop
        assert as_of(old, new) == old, path
    assert stored.get("/verify").json()["passed"]


def test_its_tokens_keep_their_rights(stored):
    assert [token["user"] for token in stored.get("/tokens", "member").json()] == ["ada"]
    assert "revoked" in stored.get("/tokens", "revoked").json()["error"]["message"]


def test_its_work_starts_again_with_its_secrets_and_keys(stored):
    for _ in range(5):
        stored.now_ms += MINUTE_MS
        stored.engine.catch_up()
        stored.loop.cycle()
    states = {one["name"]: one["state"] for one in stored.get("/workloads").json()}
    assert states == {"chat": "ready", "victim": "running", "later": "waiting"}
    [replica] = (one.launch for one in stored.engine.live if one.launch.name == "chat")
    assert replica.secrets == {"MODEL_TOKEN": SECRET}
    assert [key.digest for key in stored.gateway.routes.keys] == [digest_of(stored.known["key"])]
    assert stored.get("/verify").json()["passed"]


def test_its_export_gives_the_same_usage(stored):
    [old] = (answer for path, answer in stored.known["answers"].items() if path.startswith("/usage"))
    books, _ = read_exports([stored.folder / "export.jsonl.gz"])
    report = draw_up(
        books, Question(by=("team", "project", "workload"), end=stored.known["until"]), stored.now_ms
    )
    assert [(row.workload, row.gpu_hours, str(row.cost)) for row in report.rows] == [
        (row["workload"], row["gpu_hours"], row["cost"]) for row in old["rows"]
    ]
    assert [(key.requests, key.input_tokens, key.output_tokens) for key in report.keys] == [(3, 90, 36)]
