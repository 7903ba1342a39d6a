"""The pool, the endpoint and the jobs of the story."""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

VIRTUAL_GPUS = "2x4"
GUARANTEE = "chat-prod"
TARGET_CONCURRENCY = 4

_PROGRAMS = Path(__file__).with_name("programs")

ENDPOINT = {
    "kind": "endpoint",
    "name": "chat",
    "project": "chat",
    "guarantee": GUARANTEE,
    "command": [sys.executable, "-I", str(_PROGRAMS / "chat_server.py")],
    "ready": "/health",
    "replicas": {"min": 1, "max": 4},
    "target_concurrency": TARGET_CONCURRENCY,
    "scale_down_after": "3s",
}


def pool(engine: str = "local", gpus: int = 8, gpu_type: str | None = None) -> dict[str, object]:
    now = datetime.now(UTC).replace(microsecond=0)
    dates = {"start": now.isoformat(), "end": str(now.date() + timedelta(days=365))}
    contract = {"gpus": gpus, **dates, "price_per_gpu_hour": "2.10"}
    return {
        "kind": "pool",
        "name": "demo",
        "engine": engine,
        "commitments": {"example": contract},
        "teams": {
            "product": {"projects": ["chat"], "members": ["deployer"], "max_priority": "serving"},
            "research": {"projects": ["llm", "vision"], "members": ["trainer", "tuner"], "quota": 4},
        },
        "guarantees": {GUARANTEE: {"project": "chat", "gpus": 2, "gpu_type": gpu_type}},
    }


def _job(
    name: str, project: str, priority: str, steps: int, gpus: int = 1, nodes: int = 1
) -> dict[str, object]:
    command = [sys.executable, "-I", "-u", str(_PROGRAMS / "trainer.py"), str(steps)]
    return {
        "name": name,
        "project": project,
        "priority": priority,
        "gpus": gpus,
        "nodes": nodes,
        "command": command,
    }


JOBS = [
    ("trainer", _job("pretrain", "llm", "normal", steps=420, nodes=2)),
    ("trainer", _job("finetune", "llm", "low", steps=360, gpus=2)),
    ("tuner", _job("sweep-1", "vision", "low", steps=240)),
    ("tuner", _job("sweep-2", "vision", "low", steps=240)),
    ("tuner", _job("evaluate", "vision", "low", steps=50)),
]
UNLUCKY_JOB = _job("distill", "llm", "normal", steps=70, gpus=2)
FATAL_LOG_LINE = "NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus."
