"""The batch scripts that Slurm runs, and the orders that a holder takes. A user's text is always encoded."""

import hmac
import os
import shlex
import shutil
from dataclasses import replace

from gpupool.engines.local.launcher.names import checked_id
from gpupool.engines.local.start_request import container_spec, service_spec
from gpupool.engines.protocol import Launch
from gpupool.engines.slurm.seal import seal
from gpupool.runner.environment import run_variables

# Importing the runner here also compiles it, which its users may have no right to do.
from gpupool.runner.slurm import courier, holder, job, leader, porter, step, work  # noqa: F401
from gpupool.runner.slurm.interpreter import PROGRAM
from gpupool.runner.slurm.orders import Start, Stop

STOP_SIGNAL = "URG"
KILL_SIGNAL = "28"  # SIGWINCH, which scancel does not know by name
"""For `scancel --batch`. Until the runner has started, both are ignored."""

UNSEAL_PATIENCE_MS = 45_000
"""Longer than an agent's silence goes unnoticed, so that a job's next run keeps off that node."""

COURIER: tuple[str, ...] = (*PROGRAM, "courier")
COURIER_OPTIONS: tuple[str, ...] = ("--overlap", "--gres=none", "-N1", "-n1", "--mem=0", "--quiet")
"""For `srun --jobid=HOLDER`, as the holder's user, with an order on stdin. A porter has the same."""
PORTER: tuple[str, ...] = (*PROGRAM, "porter")


def door_key(key: bytes, run_id: str) -> str:
    return hmac.new(key, f"door {run_id}".encode(), "sha256").hexdigest()


def has_secrets(launch: Launch) -> bool:
    return bool(launch.secrets or launch.service)


def job_script(launch: Launch, key: bytes, nodes: int, gpus: int, listens_everywhere: bool) -> str:
    """`gpus` is per node. The runner reads the script's last line, which the shell never reaches."""
    return _script('job "$0"') + _encoded(launch, key, nodes, gpus, listens_everywhere) + "\n"


def holder_script(gpus: int) -> str:
    return _script(f"holder {gpus:d}")


def start_order(
    launch: Launch, key: bytes, gpus: int, cpus: int, memory_mib: int, listens_everywhere: bool
) -> str:
    """Sealed like a script, since srun carries it over the network in the clear."""
    encoded = _encoded(launch, key, 1, gpus, listens_everywhere)
    return Start(launch.run_id, gpus, cpus, memory_mib, encoded).line()


def stop_order(run_id: str, within_ms: int) -> str:
    return Stop(checked_id(run_id), max(within_ms, 0)).line()


def _script(arguments: str) -> str:
    lines = ["#!/bin/sh"]
    if srun := shutil.which("srun"):
        # A site's Slurm need not be in the system's folders, but those come first.
        lines.append(f'PATH="$PATH":{shlex.quote(os.path.dirname(srun))}')
    return "\n".join([*lines, f"exec {shlex.join(PROGRAM)} {arguments}", ""])


def _encoded(launch: Launch, key: bytes, nodes: int, gpus: int, listens_everywhere: bool) -> str:
    env = run_variables(
        {**launch.env, **launch.secrets},
        launch.workload_id,
        launch.name,
        nodes,
        launch.restarts,
        launch.grace_ms,
        is_one_machine=not listens_everywhere,
    )
    secret_env = {name: env.pop(name) for name in launch.secrets}
    return work.encode(
        {
            "run_id": checked_id(launch.run_id),
            "workload_id": checked_id(launch.workload_id),
            "command": list(launch.command),
            "workdir": launch.workdir,
            "env": env,
            "nodes": nodes,
            "gpus": gpus,
            "grace_ms": launch.grace_ms,
            "time_limit_ms": launch.time_limit_ms,
            "service": service_spec(replace(launch.service, secret="")) if launch.service else None,
            "listens_everywhere": listens_everywhere,
            "container": container_spec(launch.container) if launch.container else None,
            "sealed": _sealed(launch, key, secret_env) if has_secrets(launch) else None,
            "door_key": door_key(key, launch.run_id),
            "uploads_id": launch.uploads_id and checked_id(launch.uploads_id),
            "submitted_ms": launch.submitted_ms,
        }
    )


def _sealed(launch: Launch, key: bytes, env: dict[str, str]) -> "work.Sealed":
    packed = work.pack({"env": env, "service_secret": launch.service.secret if launch.service else ""})
    return {"text": seal(key, launch.unix_user, launch.run_id, packed), "patience_ms": UNSEAL_PATIENCE_MS}
