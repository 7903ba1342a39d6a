"""What people do to jobs and endpoints: submit, update, find and stop them."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal

from gpupool.control.access.rights import may_act_on
from gpupool.control.clusters.foreigner import Foreigner
from gpupool.control.endpoints import revisions
from gpupool.control.flows import dependencies
from gpupool.control.pool import Pool
from gpupool.control.work import admission, runs, waiting
from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIX
from gpupool.domain.errors import Conflict, InvalidInput, NotFound, did_you_mean
from gpupool.domain.role import Caller
from gpupool.domain.run import StopCause
from gpupool.domain.units import count_of
from gpupool.domain.workload import Workload
from gpupool.policy.schedules import has_passed

MAX_LIVE_WORKLOADS = 100_000

Action = Literal["created", "updated", "unchanged"]


def submit(pool: Pool, workload: Workload) -> Workload:
    check_name_is_free(pool, workload)
    workload = dependencies.resolved(pool, workload)
    if len(pool.workloads) >= MAX_LIVE_WORKLOADS:
        raise Conflict(
            f"the pool holds its limit of {MAX_LIVE_WORKLOADS:,} live workloads. Wait for some to end"
        )
    waiting.enqueue(pool, pool.save_workload(workload))
    gpus = count_of(workload.spec.gpus.gpus * getattr(workload.spec, "nodes", 1), "GPU")
    asks = gpus if workload.kind == "job" else f"{gpus} a replica"
    asks = f"{count_of(len(workload.indices), 'task')} of {asks}" if workload.indices else asks
    message = f"{workload.kind} of project {workload.project}: {asks} at {workload.priority} priority"
    pool.announce("submitted", workload, message, workload.user)
    return workload


def apply(
    pool: Pool, wanted: Workload, again: bool, dry_run: bool, expected: Collection[str] = ()
) -> tuple[Action, Workload]:
    """`again` runs a job although an identical one has ended. A dry run's `after` may name the `expected`."""
    live = pool.workloads.get(pool.names.get((wanted.project, wanted.name), ""))
    if live is None:
        ended = [one for one in pool.store.latest_named(wanted.name) if one.project == wanted.project]
        if wanted.kind == "job" and not again and ended and not _differences(ended[0], wanted):
            return "unchanged", ended[0]
        return "created", dependencies.resolved(pool, wanted, expected) if dry_run else submit(pool, wanted)
    if live.stopped_by is not None or wanted.kind != live.kind:
        check_name_is_free(pool, wanted)
    if live.kind == "job":
        if not (differing := _differences(live, wanted)):
            return "unchanged", live
        raise Conflict(
            f"job '{live.name}' is live with another {', '.join(differing)}, and cannot be changed. "
            f"Stop it first (`gpupool stop {live.name}`), or choose another name",
            (differing[0],),
        )
    revised = revisions.revise(pool, live, wanted)
    if replace(revised, rollout=live.rollout) == live:
        return "unchanged", live if dry_run or revised == live else pool.save_workload(revised)
    if not dry_run:
        cause = "new spec" if live.spec != revised.spec else "new environment"
        revisions.put_in_force(pool, live, revised, wanted.user, cause)
    return "updated", revised


def _differences(applied: Workload, wanted: Workload) -> list[str]:
    """A job's files are no part of it, whether they are uploaded or used where they are."""
    if applied.spec == wanted.spec:
        return []
    before, after = applied.spec.document(), wanted.spec.document()
    if applied.spec.upload_id and wanted.spec.upload_id:
        del after["upload"]
    return [key for key in after if before.get(key) != after[key]]


def _warnings_of_files(pool: Pool, job: Workload, wanted: Workload) -> list[str]:
    if job.spec.upload_id != wanted.spec.upload_id:
        cure = "" if job.ended_ms is not None else ". To run the new files, stop it, and `apply --again`"
        return [f"the folder has changed since job '{job.name}' got its copy{cure}"]
    is_apart = job.spec.upload_id and job.shares_files_of is None and job.ended_ms is None
    return [
        f"job '{job.name}' has other files than '{other.name}' had, so it gets a copy of its own, "
        "without what that one wrote"
        for other in map(pool.any_workload, job.prerequisites if is_apart else ())
        if other and other.kind == "job" and other.spec.upload_id not in (None, job.spec.upload_id)
    ][:1]


def warnings(pool: Pool, workload: Workload, wanted: Workload) -> list[str]:
    if workload.kind != "endpoint":
        return _warnings_of_files(pool, workload, wanted)
    others = (pool.workloads[one] for one in pool.endpoint_ids if one != workload.id)
    past = [
        f"schedule '{name}' is in the past"
        for name, schedule in workload.serving.schedules.items()
        if has_passed(schedule, pool.spec.zone, pool.now_ms)
    ]
    return past + [
        f"endpoint '{other.name}' also serves the model '{min(shared)}'. "
        "A key for the whole project reaches the older of the two under that name"
        for other in others
        if other.project == workload.project and other.stopped_by is None
        if (shared := set(other.serving.served_models) & set(workload.serving.served_models))
    ]


def stop(pool: Pool, workload: Workload, user: str, why: str = "") -> None:
    if workload.ended_ms is not None or workload.stopped_by is not None:
        return
    for demand_id in workload.demand_ids:
        waiting.withdraw(pool, demand_id)
    workload = pool.save_workload(replace(workload, stopped_by=user, slots=(), moving_slot=None))
    detail = f"stopped by {user}" + (why and f": {why}")
    for run in pool.runs_of(workload.id):
        runs.begin_stop(pool, run, StopCause.STOPPED, detail)
    for task in pool.tasks_of(workload.id):
        stop(pool, task, user, why)
    if pool.runs_of(workload.id) or pool.tasks_of(workload.id):
        pool.announce("stopping", workload, detail, user)
    runs.end_if_stopped(pool, pool.workloads[workload.id], pool.now_ms)


def find_foreign(pool: Pool, reference: str) -> Foreigner | None:
    """By its id, or by Slurm's number if no workload has that name."""
    by_number = pool.foreign.get(FOREIGN_PREFIX + reference)
    return pool.foreign.get(reference) or (
        by_number if by_number and not pool.store.latest_named(reference) else None
    )


def find(pool: Pool, caller: Caller, reference: str, project: str | None = None) -> Workload:
    """By id, else by name: live before ended, and the caller's own projects before others."""
    if by_id := pool.workloads.get(reference) or pool.store.workload(reference):
        return by_id
    named = [one for one in pool.store.latest_named(reference) if project in (None, one.project)]
    named = [one for one in named if may_act_on(pool.spec, caller, one.project)] or named
    named = [one for one in named if one.ended_ms is None] or named
    if len(named) > 1:
        choices = ", ".join(f"{one.id} in {one.project}" for one in named)
        raise InvalidInput(f"several projects have a '{reference}': {choices}. Give the id, or --project")
    if not named and (foreigner := find_foreign(pool, reference)):
        if pool.spec.engine == "kubernetes":
            raise InvalidInput(f"{foreigner.title} is a pod that the pool did not make. Use kubectl for it")
        number = foreigner.job.id.removeprefix(FOREIGN_PREFIX)
        raise InvalidInput(
            f"{foreigner.title} was submitted straight to Slurm. `scancel {number}` stops it, "
            f"and `scontrol show job {number}` says where its output goes"
        )
    if not named and (number := reference.removeprefix(FOREIGN_PREFIX)) != reference and number[:1].isdigit():
        number = number[:80]
        raise NotFound(
            f"Slurm job {number} neither waits nor runs. If it has ended, `sacct -j {number}` has it"
        )
    if not named:
        check_project_is_known(pool, project)
        names = {one.name for one in [*pool.workloads.values(), *pool.store.ended_workloads(200, project)]}
        where = f" in project '{project}'" if project else ""
        hint = did_you_mean(reference, names - {reference})
        raise NotFound(f"no job or endpoint{where} is called '{reference[:80]}'.{hint}")
    return named[0]


def check_project_is_known(pool: Pool, project: str | None) -> None:
    """One that has left the policy can still be asked about, if it ever ran anything."""
    if project and pool.spec.team_of(project) is None and not pool.store.ended_workloads(1, project):
        admission.team_for(pool.spec, project)


def check_name_is_free(pool: Pool, workload: Workload) -> None:
    if other := pool.workloads.get(pool.names.get((workload.project, workload.name), "")):
        advice = "Wait until it has stopped" if other.stopped_by else "Stop it, or choose another name"
        raise Conflict(
            f"project '{other.project}' already has a live {other.kind} called '{other.name}'. {advice}",
            ("name",),
        )
