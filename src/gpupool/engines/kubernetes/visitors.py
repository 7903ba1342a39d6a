"""A GPU pod that someone else made, as a foreign job."""

from gpupool.domain.clusters.foreign_job import POD_PREFIX, ForeignJob, Resistance
from gpupool.domain.node import Placement
from gpupool.domain.specs.kubernetes import Kubernetes
from gpupool.domain.units import SECOND_MS
from gpupool.engines.kubernetes.pods import Pod

_NO_USER = "unknown"


def job_id_of(pod: Pod) -> str:
    return POD_PREFIX + pod.uid.replace("-", "")[:12]


def foreign_job_of(pod: Pod, section: Kubernetes) -> ForeignJob:
    """Its placement names no GPUs, since Kubernetes only counts them."""
    return ForeignJob(
        id=job_id_of(pod),
        name=f"{pod.namespace}/{pod.name}",
        unix_user=pod.labels.get(section.user_label) or _NO_USER,
        account=pod.namespace,
        project=pod.labels.get(section.project_label, ""),
        qos="",
        submitted_ms=pod.created_ms,
        restarts=0,
        resistance=Resistance.SAVE_GUARANTEES,
        nodes=1,
        gpus=pod.room.gpus,
        gpu_type=None,
        millicpus=pod.room.millicpus,
        memory_mib=pod.room.memory_mib,
        started_ms=pod.bound_ms,
        placements=(Placement(pod.node or "", (), pod.room.millicpus, pod.room.memory_mib),),
        grace_ms=pod.grace_s * SECOND_MS,
    )
