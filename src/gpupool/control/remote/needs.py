"""Which uploads are still needed, and so may not be pruned."""

from gpupool.control.pool import Pool
from gpupool.control.remote.tasks import known_versions, spec_of
from gpupool.domain.states import WorkloadState
from gpupool.domain.workload import Workload

_ENDED_LOOKED_AT = 1000


def of_live_work(pool: Pool) -> set[str]:
    with pool.reading():
        live = list(pool.workloads.values())
    return {upload_id for one in live for upload_id in _of(one)}


def of_restarts(pool: Pool) -> set[str]:
    """Work that failed or was stopped may be restarted on a node that has no copy."""
    with pool.reading():
        ended = pool.store.ended_workloads(_ENDED_LOOKED_AT, None)
    unfinished = (one for one in ended if one.final_state is not WorkloadState.SUCCEEDED)
    return {upload_id for one in unfinished for upload_id in _of(one)}


def of_endpoint(pool: Pool, workload_id: str) -> set[str]:
    """Empty for a job, and while a replica runs a version that the endpoint has forgotten."""
    with pool.reading():
        endpoint = pool.workloads.get(workload_id)
        if endpoint is None or endpoint.kind != "endpoint":
            return set()
        return _of(endpoint) if all(spec_of(endpoint, run) for run in pool.runs_of(workload_id)) else set()


def _of(workload: Workload) -> set[str]:
    return {spec.upload_id for _, spec in known_versions(workload) if spec.upload_id}
