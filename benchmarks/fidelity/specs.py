"""The specs that the real pool is given, and that the simulator's input is read from."""

import sys
from pathlib import Path

from benchmarks.fidelity.workload import TEAMS, TOKEN_MS, Job, compressed_ms

ENDPOINT = "chat"
SERVER = "carol"
CHECKPOINT_EVERY_MS = compressed_ms(3600)

_QUOTA = 24
_RESTART_MS = compressed_ms(60)
# The default of 30 s, compressed, would be over before a busy machine had delivered the signal.
_GRACE_MS = 1000
_TRAINER = Path(__file__).with_name("trainer.py")
_REPLICA = Path(__file__).parents[1] / "replay" / "programs.py"


def pool_spec() -> dict[str, object]:
    teams = {team: {"projects": [team], "members": [team], "quota": _QUOTA} for team in TEAMS}
    product = {"projects": [ENDPOINT], "members": [SERVER], "max_priority": "serving"}
    return {
        "kind": "pool",
        "teams": {**teams, "product": product},
        "eviction": {"min_runtime": f"{compressed_ms(300)}ms", "hold_after": f"{compressed_ms(600)}ms"},
    }


def job_spec(job: Job, logs: Path) -> dict[str, object]:
    times_ms = job.duration_ms, CHECKPOINT_EVERY_MS, _RESTART_MS, _GRACE_MS
    return {
        "kind": "job",
        "name": job.name,
        "project": job.team,
        "nodes": job.nodes,
        "gpus": job.gpus,
        "grace": f"{_GRACE_MS}ms",
        "restart_time": f"{_RESTART_MS}ms",
        "command": _command(_TRAINER, logs, job.name, *times_ms),
        "workdir": "/",
    }


def endpoint_spec(logs: Path) -> dict[str, object]:
    return {
        "kind": "endpoint",
        "name": ENDPOINT,
        "project": ENDPOINT,
        "priority": "serving",
        "gpus": 2,
        "command": _command(_REPLICA, "replica", logs, ENDPOINT, TOKEN_MS / 1000),
        "workdir": "/",
        "ready": "/health",
        "replicas": {"min": 1, "max": 8},
        "target_concurrency": 4,
        "scale_down_after": f"{compressed_ms(1800)}ms",
    }


def _command(*arguments: object) -> list[str]:
    return [sys.executable, "-I", "-S", *map(str, arguments)]
