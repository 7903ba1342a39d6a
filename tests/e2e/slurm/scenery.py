"""What the tests of a pool on Slurm share: a policy, an endpoint, and ways to look at Slurm itself."""

import re
import sys
import threading
import urllib.request
from pathlib import Path

import pytest

from tests.support.slurm.config import Node
from tests.support.waiting import eventually

REPLICA = [sys.executable, "-I", str(Path(__file__).parents[1] / "replica.py")]
TEAMS = {
    "product": {"projects": ["chat"], "members": ["carol"], "max_priority": "serving"},
    "research": {
        "projects": ["llm"],
        "members": ["alice", "bob"],
        "max_priority": "high",
        "accounts": ["vis*"],
    },
}

only_22 = pytest.mark.parametrize("slurm_pool", ["22.05"], indirect=True)
only_24 = pytest.mark.parametrize("slurm_pool", ["24.11"], indirect=True)


def nodes(count, gpus, **lab):
    return pytest.mark.lab(nodes=[Node(f"n{number + 1}", gpus=gpus) for number in range(count)], **lab)


def guarantee(gpus, block=1):
    return {"prod": {"project": "chat", "gpus": gpus, "block": block, "gpu_type": "h100", "run_as": "chat"}}


def serve(pool, replicas=1, **changes):
    spec = {
        "kind": "endpoint",
        "name": "chat",
        "command": REPLICA,
        "replicas": replicas,
        "priority": "serving",
    }
    pool.as_user("carol").apply(spec | {"workdir": str(pool.folder)} | changes)


def field(lab, job, name):
    """Of squeue. Empty once Slurm has forgotten the job."""
    listed = lab.run(["squeue", "-h", "-t", "all", "-j", job, "-O", f"{name}:"], check=False)
    return listed.stdout.strip()


def until_state(lab, state, *jobs):
    for job in jobs:
        eventually(lambda job=job: field(lab, job, "State") == state, f"job {job} to be {state}")


def accounted(lab, *fields):
    """Every run of every job, as sacct has it."""
    options = ["-anPXD", "-S", "now-1hour", "-o", ",".join(fields)]
    listed = lab.run(["sacct", *options], env={"SLURM_TIME_FORMAT": "%s"}).stdout
    return [line.split("|") for line in listed.splitlines()]


def until_held(pool):
    eventually(lambda: all(one.held == one.gpus for one in pool.client.status().guarantees), "the blocks", 60)


def until_accounts(pool):
    """Until the pool has made its accounts, and slurmctld too knows every user in them."""
    eventually(
        lambda: [event for event in pool.events("cluster") if event.subject == "accounts"],
        "the pool's accounts",
    )
    listed = pool.lab.run(["sacctmgr", "-nP", "show", "associations", "format=Account,User"]).stdout
    made = set(re.findall(r"^(gpupool-\S+)\|(\w+)$", listed, re.MULTILINE))
    assert made

    def known():
        shown = pool.lab.run(["scontrol", "show", "assoc_mgr", "flags=assoc"]).stdout
        return set(re.findall(r" Account=(\S+) UserName=(\w+)", shown))

    eventually(lambda: made <= known(), "slurmctld to know the pool's accounts")


class Caller:
    """Asks the endpoint through the gateway, over and over."""

    def __init__(self, pool):
        key = pool.client.create_key("chat").secret
        url = f"{pool.client.status().gateway_url}/endpoints/chat/"
        self._request = urllib.request.Request(url, headers={"Authorization": f"Bearer {key}"})
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._is_done = threading.Event()
        self._thread = threading.Thread(target=self._call)
        self.answered, self.failures = 0, []

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_done.set()
        self._thread.join()

    def goes_on(self):
        before = self.answered
        eventually(lambda: self.answered >= before + 3, "more answers")

    def _call(self):
        while not self._is_done.wait(0.1):
            try:
                self._opener.open(self._request, timeout=30).close()
                self.answered += 1
            except OSError as error:
                self.failures.append(error)
