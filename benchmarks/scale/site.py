"""The pool's size, its policy, and what its people submit."""

import random
from typing import NamedTuple

from benchmarks.policy.busy_pool import NODE_GPUS, TEAMS, quota_for
from gpupool.domain.priority import Priority
from gpupool.policy.demand import Ask

OWNER = "root"
SHELL_ENV = {"PATH": "/opt/conda/envs/train/bin:/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}

_SERVING_TEAMS = TEAMS[:4]
_LIMITED_TEAMS = TEAMS[-3:]
_BLOCK_GPUS = 4
_SHARE_NAMING_MEMORY = 0.2


class Size(NamedTuple):
    nodes: int
    waiting: int

    @property
    def gpus(self) -> int:
        return self.nodes * NODE_GPUS

    @property
    def blocks(self) -> int:
        """Of each guarantee. Together they have a sixteenth of the pool."""
        return max(1, self.gpus // 16 // len(_SERVING_TEAMS) // _BLOCK_GPUS)

    @property
    def shared_gpus(self) -> int:
        return self.gpus - len(_SERVING_TEAMS) * self.blocks * _BLOCK_GPUS


FULL = Size(2_048, 20_000)
TENTH = Size(205, 2_000)


def policy(size: Size) -> dict[str, object]:
    quota = quota_for(size.nodes)
    teams = {
        team: {"projects": [team], "quota": quota, "max_priority": "serving"}
        | ({"limit": max(128, quota * 3 // 2)} if team in _LIMITED_TEAMS else {})
        for team in TEAMS
    }
    guarantees = {
        f"{team}-prod": {"project": team, "gpus": size.blocks * _BLOCK_GPUS, "block": _BLOCK_GPUS}
        for team in _SERVING_TEAMS
    }
    return {"kind": "pool", "teams": teams, "guarantees": guarantees}


def endpoints(size: Size) -> list[dict[str, object]]:
    """Each fills three quarters of its guarantee."""
    shape = {"gpus": _BLOCK_GPUS, "replicas": max(1, size.blocks * 3 // 4), "command": "vllm serve model"}
    return [
        {"kind": "endpoint", "name": f"{team}-chat", "guarantee": f"{team}-prod", **shape}
        for team in _SERVING_TEAMS
    ]


def job(chance: random.Random, ask: Ask) -> dict[str, object]:
    spec: dict[str, object] = {
        "kind": "job",
        "project": ask.team,
        "priority": list(Priority)[ask.priority].value,
        "gpus": ask.gpus,
        "nodes": ask.nodes,
        "command": ["python", "train.py", f"--seed={chance.randrange(10**6)}"],
        "workdir": "/",
    }
    if ask.time_limit_ms:
        spec["time_limit"] = f"{ask.time_limit_ms // 1000}s"
    if chance.random() < _SHARE_NAMING_MEMORY:
        spec["memory"] = f"{ask.gpus * 128}G"
    return spec
