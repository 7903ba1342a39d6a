"""Sets the stage on a Slurm test cluster: agents on its nodes, and all but eight GPUs taken by plain jobs."""

import ipaddress
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gpupool.client.client import Client
from gpupool.demo import cast
from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIX
from gpupool.domain.errors import InvalidInput, PoolError
from gpupool.domain.views.pool import NodeInfo

_NODES, _GPUS_EACH = 2, 4
_PATIENCE_S = 60.0


def check_is_test_cluster() -> None:
    """The story evicts, makes accounts and starts agents, which no real cluster should suffer."""
    if os.geteuid() != 0:
        raise InvalidInput(
            "the demo on Slurm needs root. `make demo-slurm` starts a test cluster, and plays it there"
        )
    addresses = set(_slurm("sinfo", "--noheader", "--Node", "--format=%o").split())
    if not all(ipaddress.ip_address(socket.gethostbyname(address)).is_loopback for address in addresses):
        raise InvalidInput("the demo plays only on a test cluster whose nodes are all this machine")
    if _slurm("squeue", "--all", "--noheader").strip() or "gpupool" in _slurm(
        "sacctmgr", "-nP", "show", "account"
    ):
        raise InvalidInput("the demo needs a test cluster with no jobs, and no other pool")


@contextmanager
def stage_set(admin: Client, folder: Path) -> Iterator[None]:
    nodes = [node for node in admin.nodes() if node.state == "ready"]
    chosen = _stage_nodes(nodes)
    with ExitStack() as stack:
        for node in chosen:
            credential = folder / f"{node.name}.credential"
            credential.write_text(admin.create_token(node=node.name).secret or "")
            credential.chmod(0o600)
            command = [sys.executable, "-m", "gpupool", "agent", "--credential", str(credential)]
            agent = stack.enter_context(
                subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
            )
            stack.callback(agent.terminate)
        stack.callback(_clear_stage, admin)
        for node in nodes:
            if spare := node.gpus - (_GPUS_EACH if node in chosen else 0):
                where = (f"--nodelist={node.name}", f"--gres=gpu:{spare}", "--output=/dev/null", "--chdir=/")
                job = _slurm("sbatch", "--parsable", "--job-name=plain-sbatch", *where, "--wrap=sleep 900")
                stack.callback(_slurm, "scancel", job.strip().partition(";")[0])
        _wait_for_free_gpus(admin, _NODES * _GPUS_EACH)
        admin.apply(cast.pool("slurm", sum(node.gpus for node in nodes), chosen[0].gpu_type))
        yield


def _stage_nodes(nodes: Sequence[NodeInfo]) -> list[NodeInfo]:
    for first in nodes:
        alike = [node for node in nodes if node.gpu_type == first.gpu_type and node.gpus >= _GPUS_EACH]
        if len(alike) >= _NODES:
            return alike[:_NODES]
    raise InvalidInput(f"the demo needs {_NODES} nodes with {_GPUS_EACH} GPUs or more of one type")


def _wait_for_free_gpus(admin: Client, gpus: int) -> None:
    gives_up_s = time.monotonic() + _PATIENCE_S
    while admin.status().gpus_free != gpus:
        if time.monotonic() > gives_up_s:
            raise PoolError("Slurm did not start the demo's plain jobs")
        time.sleep(0.1)


def _clear_stage(admin: Client) -> None:
    own = [workload for workload in admin.workloads(ended=100) if not workload.id.startswith(FOREIGN_PREFIX)]
    for workload in own:
        admin.stop(workload.id)
    for workload in own:
        while admin.show(workload.id).ended_at is None:
            time.sleep(0.1)
        shutil.rmtree(Path("~root/.gpupool", workload.id).expanduser(), ignore_errors=True)
    admin.leave_cluster()


def _slurm(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE_S, check=True).stdout
    except subprocess.CalledProcessError as error:
        raise PoolError(f"{command[0]} failed: {error.stderr.strip()}") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PoolError(f"cannot run {command[0]}: {error}") from None
