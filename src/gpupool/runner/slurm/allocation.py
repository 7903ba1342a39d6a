"""What Slurm gave this process, as its environment says."""

import os


def job_id() -> str:
    return os.environ["SLURM_JOB_ID"]


def node() -> str:
    return os.environ["SLURMD_NODENAME"]


def visible_gpus() -> list[str]:
    """As CUDA numbers them, which is from 0 where devices are confined."""
    names = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return [name for name in names if name not in ("", "NoDevFiles")]


def gpu_indices() -> str:
    """As the node numbers them."""
    return os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS", "")


def gpu_shortage(wanted: int) -> str:
    """A job that starts just after a restart of slurmctld can be given none. Empty if all is well."""
    given = len(visible_gpus())
    return f"Slurm gave it {given} of its {wanted} GPUs on {node()}" if given < wanted else ""


def share() -> str:
    """MILLICPUS:MIB on this node. The memory is 0 where Slurm does not count it."""
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    memory_mib = os.environ.get("SLURM_MEM_PER_NODE") or cpus * int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    return f"{cpus * 1000}:{memory_mib}"


def inherited(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}
