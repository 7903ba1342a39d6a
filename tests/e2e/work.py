"""Jobs and an endpoint that tests can steer."""

import sys
from pathlib import Path

import httpx

from tests.support.waiting import eventually

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def until_exists(file):
    """A shell script that waits for it."""
    return f"while [ ! -e {file} ]; do sleep 0.05; done"


def hold(pool, name, before="", **options):
    """Starts a job that runs until `release`, and waits until it does. It notes its pid in NAME.pids."""
    pool.submit(name, f"{before}\necho $$ >> {name}.pids; {until_exists(f'{name}.done')}", **options)
    eventually(lambda: len(pool.lines(f"{name}.pids")) >= options.get("nodes", 1), f"{name} to start")
    return pool.until(name, state="running")


def release(pool, name):
    pool.write(f"{name}.done", "")


def endpoint(name, **changes):
    command = [sys.executable, "-IS", str(Path(__file__).with_name("replica.py"))]
    return {"kind": "endpoint", "name": name, "command": command, "ready": "/health", **changes}


class Caller:
    """Calls an endpoint through the gateway, with a key of its own."""

    def __init__(self, pool, name):
        self.key = pool.gpupool("key", "create", "--endpoint", name).stdout.removesuffix("\n")
        self.url = f"{pool.client.status().gateway_url}/endpoints/{name}"

    def get(self, path="/"):
        headers = {"Authorization": f"Bearer {self.key}"}
        return httpx.get(self.url + path, headers=headers, timeout=60, trust_env=False, verify=False)

    def answer(self, path="/"):
        return self.get(path).raise_for_status().json()
