"""A command's environment, as docs/runs.md gives it. Each part overrides those before it."""

from __future__ import annotations

from gpupool.domain.upload import FOLDER_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

LOOPBACK = "127.0.0.1"
MARKER_VARIABLE = "GPUPOOL_TASK"
# For Ray's wrapper: MILLICPUS:MIB of each rank, or one for all. Empty asks Slurm's runner to fill it in.
SHARES_VARIABLE = "GPUPOOL_SHARES"

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def account_variables(name: str, home: str, shell: str) -> dict[str, str]:
    return {"HOME": home, "USER": name, "LOGNAME": name, "SHELL": shell, "PATH": _DEFAULT_PATH}


def run_variables(
    chosen: Mapping[str, str],
    workload_id: str,
    name: str,
    nodes: int,
    restarts: int,
    grace_ms: int,
    is_one_machine: bool,
) -> dict[str, str]:
    return {
        "LANG": "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
        # The machine's host name need not resolve.
        **({"GLOO_SOCKET_IFNAME": "lo"} if is_one_machine else {}),
        # Otherwise torchrun kills its workers 30 s after SIGTERM, whatever the grace.
        "PET_SHUTDOWN_TIMEOUT": str(grace_ms // 1000 + 1),
        **chosen,
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "GPUPOOL_ID": workload_id,
        "GPUPOOL_NAME": name,
        "GPUPOOL_NNODES": str(nodes),
        "GPUPOOL_RESTARTS": str(restarts),
        "PET_NNODES": str(nodes),
    }


def node_variables(node: str, rank: int, visible_gpus: list[str]) -> dict[str, str]:
    return {
        "CUDA_VISIBLE_DEVICES": ",".join(visible_gpus),
        "GPUPOOL_NODE": node,
        "GPUPOOL_NODE_RANK": str(rank),
        "PET_NODE_RANK": str(rank),
        "PET_NPROC_PER_NODE": str(max(len(visible_gpus), 1)),
    }


def master_variables(address: str, port: int, is_here: bool) -> dict[str, str]:
    return {
        "MASTER_ADDR": address,
        "MASTER_PORT": str(port),
        "PET_MASTER_ADDR": address,
        "PET_MASTER_PORT": str(port),
        **({"PET_LOCAL_ADDR": address} if is_here else {}),
    }


def task_variables(workdir: str, checkpoint_dir: str, uploads_dir: str | None, marker: str) -> dict[str, str]:
    uploads = {FOLDER_VARIABLE: uploads_dir} if uploads_dir else {}
    return {"PWD": workdir, "GPUPOOL_CHECKPOINT_DIR": checkpoint_dir, **uploads, MARKER_VARIABLE: marker}
