"""The real API, control plane and store, with something of every kind in them, over a simulated engine.

Nothing that is submitted runs, the provider is simulated, and alerts are dropped before they are sent.
"""

import tempfile
from pathlib import Path
from types import SimpleNamespace

from gpupool.api.app import create_app
from gpupool.control.access import credentials, keys, secrets
from gpupool.control.remote.service import Remote
from gpupool.control.views.pool_views import Whereabouts
from gpupool.domain.role import Role
from gpupool.domain.secret import CONTROL_PLANE
from gpupool.domain.units import DAY_MS, MINUTE_MS
from gpupool.domain.wire.agent_credential import AgentContact
from gpupool.engines.protocol import EngineInfo
from gpupool.store.store import Store
from tests.simulation.fleet import ClusterFleet, LocalFleet
from tests.simulation.world import ADMIN, make_nodes


class _OnDisk:
    """A database in memory serves only one thread."""

    folder = None

    def new_pool(self):
        if self.folder is None:
            self.folder = tempfile.TemporaryDirectory()
            self.store.close()
            self.store = Store(Path(self.folder.name, "pool.db"))
        return super().new_pool()


class _Restarting:
    """The simulated engines object when a finished job runs again, but `restart` asks for just that."""

    def start(self, launch):
        if launch.run_id not in self.history:
            self.finished.pop(launch.workload_id, None)
        super().start(launch)


class _Local(_OnDisk, LocalFleet):
    class engine_kind(_Restarting, LocalFleet.engine_kind):  # noqa: N801
        info = EngineInfo("local", "advisory", owner=None)


class _Cluster(_OnDisk, ClusterFleet):
    class engine_kind(_Restarting, ClusterFleet.engine_kind):  # noqa: N801
        pass


ENGINES = {"local": _Local, "slurm": _Cluster}
POLICY = {
    "commitments": {
        "year": {"gpus": 32, "start": "2026-01-01", "end": "2027-01-01", "price_per_gpu_hour": 2}
    },
    "teams": {
        "product": {"projects": ["chat"], "members": ["owner"], "quota": 8, "max_priority": "serving"},
        "research": {"projects": ["llm"], "members": ["member"], "quota": 8},
    },
    "users": {"owner": {"unix_user": "ann"}, "member": {"unix_user": "bob"}},
    "guarantees": {"prod": {"project": "chat", "gpus": 2, "run_as": "service"}},
    "containers": {"allowed_mounts": ["/models"]},
    "health": {"mode": "enforce", "tests": {"run_as": "tester"}},
    "alerts": {"team": {"secret": "HOOK"}},
}
_NOWHERE = "http://127.0.0.1:9"
_CONTACT = AgentContact("127.0.0.1", 1, "0" * 64)


class SeededPool:
    def __init__(self, engine):
        self.world = world = ENGINES[engine](make_nodes(4, 8), POLICY)
        world.has_heartbeats = False
        pool = world.pool
        with pool.changing():
            secrets.set_secret(pool, ADMIN.user, CONTROL_PLANE, "HOOK", _NOWHERE)
            secrets.set_secret(pool, ADMIN.user, "chat", "TOKEN", "value")
        world.job("done", work_s=600, project="llm")
        world.job("failed", work_s=60, exit_code=3, project="llm")
        world.advance(32 * DAY_MS if engine == "local" else 20 * MINUTE_MS)
        world.job("train", gpus=8, project="llm", priority="low")
        world.job("sweep", work_s=90, array=20, max_parallel=2, project="llm")
        world.job("later", after="train", project="llm")
        for version in ("1", "2"):
            world.endpoint("serve", {"VERSION": version}, guarantee="prod", replicas={"min": 1, "max": 3})
            world.advance(MINUTE_MS)
        world.fail("n3", "xid-79")
        world.advance(MINUTE_MS)
        for run_id in world.engine.history:
            world.engine.logs[run_id, 0] = "a line of output, é\n".encode()
        with pool.changing():
            keys.create_key(pool, ADMIN, keys.KeyTerms("serve", "chat"))
            credentials.create_token(pool, ADMIN.user, "member", Role.MEMBER, "30d")
        process = SimpleNamespace(
            whereabouts=lambda: Whereabouts(
                1, _NOWHERE, _NOWHERE, None, [(name, _NOWHERE) for name in credentials.gateway_names(pool)]
            ),
            warnings=list,
            remote=Remote(pool, world.engine, {}, Path(world.folder.name, "uploads"), lambda: None),
            agent_contact=lambda: _CONTACT if engine == "slurm" else None,
            gateway_contact=lambda: _CONTACT,
            shut_down=lambda caller, stop_work: None,
        )
        self.app = create_app(world.plane, process)
        self._tokens = {}

    def secret_of(self, role):
        """A new one if the last has been revoked."""
        pool, token = self.world.pool, self._tokens.get(role)
        if token is None or any(one.id == token.id and one.revoked_ms for one in pool.tokens.values()):
            user = ADMIN.user if role == "admin" else role
            with pool.changing():
                token = self._tokens[role] = credentials.create_token(pool, user, user, Role(role), None)
        return token.secret

    def check_whole(self):
        """Whatever was accepted can be run, loaded again and accounted for."""
        self.world.advance(2 * MINUTE_MS)
        self.world.restart()
        self.world.advance(MINUTE_MS)
        self.world.plane.catch_up_books()
        self.world.usage(by=("team", "workload"))
        assert self.world.verify().passed, self.world.verify()
        self.close()

    def close(self):
        self.world.store.close()
        self.world.folder.cleanup()
