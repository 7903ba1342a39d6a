"""Runs Schemathesis against a seeded control plane on loopback, in a network that has no way out.

python -m tests.fuzz.api local|slurm [OPTIONS OF `schemathesis run`]
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from pathlib import Path
from unittest import mock

import uvicorn

from gpupool.api.connection import BoundedConnection
from gpupool.control.alerts import posting
from gpupool.domain.units import SECOND_MS
from tests.fuzz.seeded_pool import ENGINES, POLICY, SeededPool
from tests.support.offline import offline

_ROOT = Path(__file__).resolve().parents[2]
# The API takes more than it describes ("8" for 8, any case) and refuses what no schema can tell.
_CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
_REQUESTS_OF_A_POOL = 300


class Host:
    """Serves one pool after another, since generated requests soon stop all work and empty the policy."""

    def __init__(self, engine):
        self._engine, self._served = engine, 0
        self.pool = SeededPool(engine)
        self.description = self.pool.app.openapi()
        self.answers = Counter()
        self.failures = []

    async def __call__(self, scope, receive, send):
        async def count(message):
            if "status" in message and "route" in scope:
                self.answers[scope["route"].name, message["status"]] += 1
            await send(message)

        try:
            self._pass_time()
            scope["headers"] = [(name, self._with_secret(value)) for name, value in scope["headers"]]
            await self.pool.app(scope, receive, count)
        except Exception as error:
            self.failures.append(error)
            self.pool = SeededPool(self._engine)
            raise

    def _pass_time(self):
        self._served += 1
        if self._served % _REQUESTS_OF_A_POOL == 0:
            self.pool.check_whole()
            self.pool = SeededPool(self._engine)
        elif self._served % 10 == 0:
            self.pool.world.advance(10 * SECOND_MS)

    def _with_secret(self, value):
        """Schemathesis names a role, since it may revoke any token."""
        role = value.decode("latin-1").removeprefix("Bearer ")
        is_role = value.startswith(b"Bearer ") and role in ("admin", "member", "viewer")
        return f"Bearer {self.pool.secret_of(role)}".encode() if is_role else value

    def known(self):
        pool = self.pool.world.pool
        workloads = self.pool.world.plane.workloads(ended=10)
        names = sorted({one.name for one in workloads if one.array_id is None})
        paths = {
            "nodes": list(pool.nodes),
            "workloads": [*names, "serve", "sweep+0", workloads[0].id],
            "tokens": [one.id for one in pool.tokens.values()],
            "keys": list(pool.keys),
            "secrets": ["TOKEN", "HOOK"],
        }
        values = {
            "project": ["chat", "chat", "llm"],
            "node": [*pool.nodes, "0"],
            "endpoint": ["serve"],
            "guarantee": ["prod"],
            "gpu_type": ["h100"],
            "channel": ["team"],
            "workload_id": [one.id for one in workloads],
            **dict.fromkeys(("after", "after_any"), names),
            "secrets": [["TOKEN"]],
            "workdir": ["/data"],
            "image": ["/images/none.sif"],
            "mounts": [["/models"]],
        }
        return {"paths": paths, "values": values, "policy": POLICY}


def run(engine, options):
    """Returns whether all went well."""
    host = Host(engine)
    config = uvicorn.Config(host, http=BoundedConnection, log_level="error", lifespan="off", ws="none")
    server = uvicorn.Server(config)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(posting, "post"),
    ):
        Path(folder, "openapi.json").write_text(json.dumps(host.description))
        env = os.environ | {
            "PYTHONPATH": str(_ROOT),
            "SCHEMATHESIS_HOOKS": "tests.fuzz.grounding",
            "KNOWN_TO_THE_POOL": json.dumps(host.known()),
        }
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", "openapi.json"),
            *("--url", f"http://127.0.0.1:{listener.getsockname()[1]}", "--checks", _CHECKS),
            *("--suppress-health-check", "all", "--warnings", "off", "--request-timeout", "120", *options),
        ]
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()
        try:
            status = subprocess.run(command, cwd=folder, env=env).returncode
        finally:
            server.should_exit = True
            serving.join()
    host.pool.check_whole()
    return _report(host) and status == 0


def _report(host):
    routes = {
        one["operationId"] for methods in host.description["paths"].values() for one in methods.values()
    }
    succeeded = {route for route, status in host.answers if status < 300}
    for route in sorted(routes):
        print(route, {status: count for (one, status), count in sorted(host.answers.items()) if one == route})
    print(
        f"{host.answers.total():,} requests, and {len(succeeded)} of {len(routes)} routes succeeded at times"
    )
    print(*map(repr, host.failures), sep="\n")
    return not host.failures


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        sys.exit(not run(sys.argv[2], sys.argv[3:]))
    if len(sys.argv) < 2 or sys.argv[1] not in ENGINES:
        sys.exit(__doc__)
    sys.exit(offline([sys.executable, "-m", __spec__.name, "--here", *sys.argv[1:]]).returncode)
