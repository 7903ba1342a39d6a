"""`restart` and `rollback`."""

from dataclasses import replace

from gpupool.control.access.rights import require_trusted_with_owner
from gpupool.control.endpoints import revisions
from gpupool.control.flows import dependencies
from gpupool.control.pool import Pool
from gpupool.control.work import admission, runs, waiting, workloads
from gpupool.domain.errors import Conflict, Forbidden, InvalidInput
from gpupool.domain.role import Caller, Role
from gpupool.domain.rollout import Rollout, Version
from gpupool.domain.run import StopCause
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.states import WorkloadState
from gpupool.domain.workload import Workload


def restart(pool: Pool, caller: Caller, workload: Workload) -> None:
    if workload.ended_ms is not None:
        _revive(pool, caller, workload)
        return
    _check_not_stopping(workload)
    if workload.kind == "endpoint":
        revisions.put_in_force(pool, workload, revisions.restarted(pool, workload), caller.user, "restart")
    elif workload.indices:
        raise Conflict(f"array '{workload.name}' is live. Restart one of its tasks, or all once it has ended")
    elif run := pool.run_for(workload.id):
        runs.begin_stop(pool, run, StopCause.RETIRED, f"restarted by {caller.user}")
        pool.announce("restarted", workload, "it saves, and goes back to the queue", caller.user)
    else:
        raise Conflict(f"job '{workload.name}' is waiting, so there is nothing to restart")


def version_before(endpoint: Workload) -> Version | None:
    return endpoint.rollout.good if endpoint.is_on_trial else endpoint.rollout.earlier


def roll_back(pool: Pool, caller: Caller, endpoint: Workload) -> None:
    """An update that is under way is undone. Otherwise the version before this one comes back."""
    if endpoint.kind != "endpoint":
        raise InvalidInput(f"'{endpoint.name}' is a job. Only an endpoint has versions")
    if endpoint.ended_ms is not None:
        raise Conflict(f"endpoint '{endpoint.name}' has stopped. `gpupool restart {endpoint.name}` starts it")
    _check_not_stopping(endpoint)
    if (version := version_before(endpoint)) is None:
        raise Conflict(f"endpoint '{endpoint.name}' has no earlier version that served")
    _check_may_choose_code(pool, caller, endpoint)
    _admit_again(pool, endpoint, version.spec)
    revisions.put_in_force(
        pool, endpoint, revisions.restored(pool, endpoint, version), caller.user, "rollback"
    )


def _revive(pool: Pool, caller: Caller, ended: Workload) -> None:
    """Under its own id, and so with its checkpoints and logs."""
    _check_may_choose_code(pool, caller, ended)
    if ended.array_id is not None:
        raise Conflict(
            f"'{ended.name}' is a task. Once its array has ended, `gpupool restart {ended.array_id}` runs "
            "again every task that did not succeed"
        )
    if ended.indices and ended.final_state is WorkloadState.SUCCEEDED:
        raise Conflict(f"every task of '{ended.name}' has succeeded. To run them all again, apply it --again")
    admitted = replace(_admit_again(pool, ended, ended.spec), prerequisites=ended.prerequisites)
    admitted = dependencies.resolved(pool, admitted)
    kept = {name: getattr(ended, name) for name in ("id", "name", "attempts", "next_slot")}
    kept["attempts"] += bool(ended.indices)
    revived = replace(admitted, **kept, revision=ended.revision)
    revived = replace(revived, rollout=Rollout(ended.rollout.good, ended.rollout.earlier))
    workloads.check_name_is_free(pool, revived)
    waiting.enqueue(pool, pool.save_workload(revived))
    pool.announce("restarted", revived, f"it had {ended.final_state}", caller.user)


def _admit_again(pool: Pool, workload: Workload, spec: JobSpec | EndpointSpec) -> Workload:
    """The policy, the nodes and the secrets may all have changed since."""
    named = spec.model_copy(update={"project": workload.project})
    admitted = admission.admit(
        pool, Caller(workload.user, Role.ADMIN), named, workload.inherited_env, pool.owner
    )
    if admitted.unix_user != workload.unix_user:
        raise Conflict(
            f"'{workload.name}' has the files of Unix user {workload.unix_user}, and would now run as "
            f"{admitted.unix_user}. Apply it anew"
        )
    return replace(admitted, spec=spec)


def _check_may_choose_code(pool: Pool, caller: Caller, workload: Workload) -> None:
    if caller.role is not Role.ADMIN and caller.user != workload.user and workload.spec.guarantee is None:
        raise Forbidden(f"'{workload.name}' runs as {workload.user}, so only they or an admin may do that")
    require_trusted_with_owner(caller, pool.owner)


def _check_not_stopping(workload: Workload) -> None:
    if workload.stopped_by is not None:
        raise Conflict(f"{workload.kind} '{workload.name}' is being stopped. Wait until it has")
