"""A workload's state with its reason, and why a demand waits."""

from typing import NamedTuple

from gpupool.control.access import secrets
from gpupool.control.pool import Pool
from gpupool.domain.states import WorkloadState
from gpupool.domain.workload import Workload
from gpupool.policy.leaving import is_clear
from gpupool.policy.plan import Obstacle
from gpupool.policy.reasons import Worded, explain


class Condition(NamedTuple):
    state: WorkloadState
    code: str | None = None
    reason: str | None = None


def why_waiting(
    pool: Pool, workload: Workload, demand_id: str, worded: Worded | None = None
) -> tuple[str, str]:
    if not pool.state.knows(demand_id):
        wait_s = max(1, round((workload.not_before_ms - pool.now_ms) / 1000))
        return "backoff", f"the next run is due in {wait_s} s; the last ended badly: {workload.last_problem}"
    if pool.engine_problem is not None:
        return "engine_unavailable", pool.engine_problem
    if problem := secrets.why_unusable(pool, workload):
        return "secret_unusable", problem
    wait = pool.waits.get(demand_id)
    if wait is not None and wait.needs_only_room is False:
        return Obstacle.CLUSTER_QUEUE, wait.reason
    code, reason = explain(pool.state, demand_id, pool.name_of, worded)
    if (
        pool.is_on_cluster
        and code is Obstacle.EVICTING
        and is_clear(pool.state, pool.state.holdings[demand_id])
    ):
        code, reason = Obstacle.QUEUED, "there is room for it, and it is next to start"
    if wait is not None:
        reason += f" ({wait.reason})"
    if workload.could_not_start:
        reason += f"; it evicts nothing, since its last run could not start: {workload.last_problem}"
    return code, reason
