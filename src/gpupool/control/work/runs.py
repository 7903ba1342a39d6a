"""The life of a run: what the engine reports of it, its stop, and what follows its end."""

from collections.abc import Mapping
from dataclasses import replace

from gpupool.control.clusters import whereabouts
from gpupool.control.demands import guarantee_of, priority_of
from gpupool.control.pool import Pool
from gpupool.control.work import waiting
from gpupool.domain.clusters.history import Loss
from gpupool.domain.event import POOL_ACTOR
from gpupool.domain.report import RunReport, TaskReport
from gpupool.domain.run import Outcome, Run, StopCause
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.states import WorkloadState
from gpupool.domain.units import SECOND_MS, count_of, format_duration
from gpupool.domain.workload import Workload, workload_id_of
from gpupool.ledger.record.facts import EvictionFact, LossFact, RunFact, subject_of
from gpupool.policy.demand import Holding
from gpupool.policy.outcome import MAX_PAUSE_MS, is_broken, judge, never_began, pause_after_ms

_LOSSES: dict[Outcome | None, Loss] = {Outcome.EVICTED: "eviction", Outcome.LOST: "fault"}
_MOST_FAILURES_KEPT = 10_000


def take_reports(pool: Pool, reports: Mapping[str, RunReport]) -> None:
    """Those that have left their GPUs come first, since another may have them by now."""
    news = [run.id for run in with_news(pool, reports)]
    for run_id in sorted(
        news, key=lambda one: one in reports and not (reports[one].ended or reports[one].is_vacated)
    ):
        if run_id in reports:
            take_report(pool, pool.runs[run_id], reports[run_id])
        else:
            _note_absence(pool, pool.runs[run_id])


def with_news(pool: Pool, reports: Mapping[str, RunReport]) -> list[Run]:
    """Also those of which there is no report."""
    return [run for run in pool.runs.values() if reports.get(run.id, run) is not pool.reports.get(run.id)]


def start_in(pool: Pool, run: Run, report: RunReport) -> int | None:
    starts = [task.started_ms for task in report.tasks if task.started_ms is not None]
    return min(max(min(starts), run.decided_ms), pool.now_ms) if starts else None


def end_in(pool: Pool, report: RunReport, earliest_ms: int) -> int:
    return min(max(earliest_ms, *(task.ended_ms or 0 for task in report.tasks)), pool.now_ms)


def create(pool: Pool, holding: Holding) -> Run:
    """It takes over its demand's ticket, so that the engine never starts both."""
    demand_id, ticket = holding.demand.id, pool.close_ticket(holding.demand.id)
    workload = pool.workloads[workload_id_of(demand_id)]
    workload = pool.save_workload(replace(workload, attempts=workload.attempts + 1))
    pool.delete_reservation(demand_id)
    secret = pool.random_hex(32) if workload.kind == "endpoint" else ""
    run = Run(
        id=ticket.id if ticket else f"{workload.id}-{workload.attempts}",
        workload_id=workload.id,
        demand_id=demand_id,
        attempt=workload.attempts,
        revision=ticket.revision if ticket else workload.revision,
        team=workload.team,
        priority=priority_of(workload, demand_id),
        guarantee=guarantee_of(workload, demand_id),
        gpu_type=holding.gpu_type,
        placements=holding.placements,
        decided_ms=pool.now_ms,
        secret=ticket.secret if ticket else secret,
        holder_id=pool.reservations[holding.block].holder_id if holding.block else None,
    )
    return pool.save_run(run)


def begin_stop(pool: Pool, run: Run, cause: StopCause, detail: str, within_ms: int | None = None) -> None:
    """With its whole grace, unless told. A run that is already stopping keeps its cause and its deadline."""
    if run.stop_cause is None:
        grace_ms = pool.state.holdings[run.demand_id].demand.ask.grace_ms
        deadline_ms = pool.now_ms + (grace_ms if within_ms is None else min(grace_ms, within_ms))
        pool.save_run(
            replace(run, stop_cause=cause, detail=detail, stop_ms=pool.now_ms, deadline_ms=deadline_ms)
        )
        pool.state.begin_stop(run.demand_id, deadline_ms)


def restore_grace(pool: Pool) -> None:
    """A stop that was saved but never sent must still give its whole grace."""
    for run in list(pool.runs.values()):
        report = pool.reports.get(run.id)
        if run.deadline_ms is None or run.stop_ms is None or report is None:
            continue
        if all(task.signalled_ms is None for task in report.tasks):
            deadline_ms = pool.now_ms + run.deadline_ms - run.stop_ms
            pool.save_run(replace(run, stop_ms=pool.now_ms, deadline_ms=deadline_ms))
            pool.state.begin_stop(run.demand_id, deadline_ms)


def end_workload(
    pool: Pool, workload: Workload, state: WorkloadState, code: str | None, reason: str | None, at_ms: int
) -> None:
    pool.save_workload(replace(workload, final_state=state, reason_code=code, reason=reason, ended_ms=at_ms))
    actor = workload.stopped_by if code == "stopped" else None
    pool.announce(state, workload, reason or "finished", actor or POOL_ACTOR, at_ms)
    if workload.array_id and state is not WorkloadState.SUCCEEDED:
        array = pool.workloads[workload.array_id]
        pool.save_workload(
            replace(array, failures=array.failures + 1, last_problem=f"{workload.name}: {reason}")
        )


def end_if_stopped(pool: Pool, workload: Workload, at_ms: int) -> None:
    """A job with a ticket may have started unseen, so it goes on until the cluster has said."""
    goes_on = pool.runs_of(workload.id) or pool.tasks_of(workload.id) or workload.id in pool.tickets
    if workload.stopped_by is not None and not goes_on:
        end_workload(
            pool, workload, WorkloadState.STOPPED, "stopped", f"stopped by {workload.stopped_by}", at_ms
        )


def _note_absence(pool: Pool, run: Run) -> None:
    """One that never started is launched again. One that did must never be, under the same id."""
    if run.started_ms is not None or (pool.is_on_cluster and run.holder_id is None):
        _end(pool, run, RunReport((TaskReport(ended_ms=pool.now_ms, lost=True),)))
    elif run.stop_cause is not None:
        _end(pool, run, RunReport((TaskReport(ended_ms=pool.now_ms),)))
    elif run.revision != pool.workloads[run.workload_id].revision:
        _end(pool, replace(run, stop_cause=StopCause.RETIRED), RunReport((TaskReport(ended_ms=pool.now_ms),)))


def take_report(pool: Pool, run: Run, report: RunReport) -> None:
    run = whereabouts.follow(pool, run, report)
    workload = pool.workloads[run.workload_id]
    if report.was_cancelled and workload.kind == "job" and workload.stopped_by is None:
        workload = pool.save_workload(replace(workload, stopped_by="scancel"))
        run = pool.save_run(replace(run, stop_cause=StopCause.STOPPED, detail="stopped by scancel"))
    _announce_replica_news(pool, workload, run, report)
    pool.reports[run.id] = report
    if report.address != run.address:
        run = pool.save_run(replace(run, address=report.address))
    if run.started_ms is None and (started_ms := start_in(pool, run, report)) is not None:
        run = _note_start(pool, workload, run, started_ms)
    if run.startup_ms is None and report.tasks[0].startup_ms is not None:
        run = pool.save_run(replace(run, startup_ms=report.tasks[0].startup_ms))
        _note_that_it_can_start(pool, run)
    if checkpoints := [task.checkpoint_ms for task in report.tasks if task.checkpoint_ms is not None]:
        pool.state.note_checkpoint(run.demand_id, min(max(checkpoints), pool.now_ms))
    if report.ended:
        _end(pool, run, report)
    elif is_broken(report):
        begin_stop(pool, run, StopCause.PEER_ENDED, "")


def _announce_replica_news(pool: Pool, workload: Workload, run: Run, report: RunReport) -> None:
    before = pool.reports.get(run.id)
    if workload.kind != "endpoint" or before is None:
        return
    task = report.tasks[0]
    if task.crashes > before.tasks[0].crashes:
        pool.announce("crashed", workload, f"replica {run.attempt} is restarted: {task.problem}")
    elif task.ready and not before.tasks[0].ready:
        pool.announce("ready", workload, f"replica {run.attempt} is ready")


def _note_start(pool: Pool, workload: Workload, run: Run, at_ms: int) -> Run:
    if workload.kind == "job":
        _note_that_it_can_start(pool, run)
    record(pool, workload, run, at_ms)
    what = "replica" if workload.kind == "endpoint" else "run"
    nodes = ", ".join(placement.node for placement in run.placements[:8])
    in_block = _is_guaranteed(pool, run)
    message = f"{what} {run.attempt} on {count_of(run.gpus, 'GPU')} of {nodes}"
    pool.announce(
        "started", workload, message + (f", in guarantee {run.guarantee}" if in_block else ""), at_ms=at_ms
    )
    return pool.save_run(replace(run, started_ms=at_ms))


def record(pool: Pool, workload: Workload, run: Run, at_ms: int) -> None:
    """The ledger has it as it is now, from that time on."""
    if (recorded_ms := _recorded_ms(pool, run, at_ms)) is not None:
        whose = workload.name, workload.project, run.team, workload.user, run.guarantee
        standing = _is_guaranteed(pool, run), run.priority, workload.submitted_ms
        pool.record(
            run.id, RunFact(pool.gpu_ids(run.placements), run.gpu_type, *whose, *standing), recorded_ms
        )


def _record_end(pool: Pool, run: Run, at_ms: int) -> None:
    pool.record_end(run.id, RunFact, at_ms)
    if pool.workloads[run.workload_id].kind == "endpoint" and at_ms < pool.now_ms:
        # Production may have taken over a spare replica whose end had yet to be reported.
        for span in pool.store.spans_of([subject_of(RunFact, run.id)]):
            if span.start_ms > at_ms:
                pool.record_end(run.id, RunFact, span.start_ms)


def _is_guaranteed(pool: Pool, run: Run) -> bool:
    return pool.state.holdings[run.demand_id].block is not None or run.holder_id is not None


def _note_that_it_can_start(pool: Pool, run: Run) -> None:
    """A replica shows it by becoming ready, since the shell around a missing program does start."""
    workload = pool.workloads[run.workload_id]
    if workload.could_not_start and run.revision == workload.revision:
        waiting.requeue(pool, pool.save_workload(replace(workload, could_not_start=False)))


def _recorded_ms(pool: Pool, run: Run, at_ms: int) -> int | None:
    """A cluster accounts for its jobs itself. Steps are in whole seconds too, to stay inside holders."""
    if not pool.is_on_cluster:
        return at_ms
    return None if run.holder_id is None else at_ms - at_ms % SECOND_MS


def _end(pool: Pool, run: Run, report: RunReport) -> None:
    outcome, telling = judge(report, run.stop_cause)
    ended_ms = end_in(pool, report, run.started_ms or run.decided_ms)
    if run.started_ms is not None and (recorded_ms := _recorded_ms(pool, run, ended_ms)) is not None:
        _record_end(pool, run, recorded_ms)
    if run.stop_cause is StopCause.EVICTED and not pool.is_on_cluster:
        pool.record_end(run.id, EvictionFact, pool.now_ms)
    detail = {Outcome.SUCCEEDED: "", Outcome.FAILED: telling.problem}.get(outcome, run.detail)
    if outcome is Outcome.LOST and pool.is_on_cluster:
        detail = detail or next((task.problem for task in report.tasks if task.lost), "")
    guaranteed = _is_guaranteed(pool, run)
    ended = replace(run, ended_ms=ended_ms, outcome=outcome, exit_code=telling.exit_code)
    run = pool.save_run(replace(ended, detail=detail, guaranteed=guaranteed))
    _note_loss(pool, run)
    pool.state.remove(run.demand_id, ended_ms)
    workload = _count_setback(pool, pool.workloads[run.workload_id], run, ended_ms)
    if outcome is Outcome.FAILED and never_began(telling) and run.revision == workload.revision:
        workload = replace(workload, could_not_start=True)
        for demand_id in workload.demand_ids:
            waiting.withdraw(pool, demand_id)
    if isinstance(workload.spec, JobSpec) and (ending := _job_ending(workload, workload.spec, run)):
        end_workload(pool, replace(workload, exit_code=run.exit_code), *ending, ended_ms)
    elif workload.stopped_by is not None:
        exit_code = run.exit_code if workload.kind == "job" else None
        end_if_stopped(pool, pool.save_workload(replace(workload, exit_code=exit_code)), ended_ms)
    else:
        waiting.enqueue(pool, pool.save_workload(workload))
        if run.demand_id in workload.demand_ids:
            pool.announce("requeued", workload, describe_end(run), at_ms=ended_ms)


def _note_loss(pool: Pool, run: Run) -> None:
    """A job has to do again what it did since its last checkpoint. A replica has nothing to."""
    workload = pool.workloads[run.workload_id]
    if run.started_ms is None or workload.kind != "job" or not run.gpus:
        return
    saved_ms = max(run.started_ms, pool.state.holdings[run.demand_id].checkpoint_ms or 0)
    if run.outcome in _LOSSES:
        record_loss(pool, workload, run, saved_ms)
    elif run.outcome is Outcome.FAILED:
        pool.unsaved_since_ms[run.id] = saved_ms
        if len(pool.unsaved_since_ms) > _MOST_FAILURES_KEPT:
            del pool.unsaved_since_ms[next(iter(pool.unsaved_since_ms))]


def record_loss(pool: Pool, workload: Workload, run: Run, saved_ms: int) -> None:
    if saved_ms < (ended_ms := run.ended_ms or 0):
        whose = workload.name, workload.project, run.team, workload.user
        pool.record(run.id, LossFact(run.gpus, run.gpu_type, *whose, _LOSSES[run.outcome]), saved_ms)
        pool.record_end(run.id, LossFact, ended_ms)


def _count_setback(pool: Pool, workload: Workload, run: Run, ended_ms: int) -> Workload:
    if run.outcome is Outcome.EVICTED:
        return replace(workload, evictions=workload.evictions + 1, has_given_way=True)
    if run.outcome not in (Outcome.FAILED, Outcome.LOST):
        return workload
    ran_well = run.startup_ms is not None or ended_ms - (run.started_ms or ended_ms) > MAX_PAUSE_MS
    setbacks = 1 if ran_well else workload.setbacks + 1
    failures = workload.failures + (run.outcome is Outcome.FAILED)
    not_before_ms = pool.now_ms + pause_after_ms(setbacks)
    workload = replace(workload, setbacks=setbacks, failures=failures, not_before_ms=not_before_ms)
    return replace(workload, last_problem=describe_end(run))


def _job_ending(
    workload: Workload, spec: JobSpec, run: Run
) -> tuple[WorkloadState, str | None, str | None] | None:
    match run.outcome:
        case Outcome.SUCCEEDED:
            return WorkloadState.SUCCEEDED, None, None
        case Outcome.TIMED_OUT if spec.time_limit_ms is None:
            return WorkloadState.FAILED, "time_limit", "reached its Slurm partition's time limit"
        case Outcome.TIMED_OUT:
            limit = format_duration(spec.time_limit_ms or 0)
            return WorkloadState.FAILED, "time_limit", f"reached its time limit of {limit}"
        case Outcome.FAILED if workload.failures > spec.retries:
            code = "start_failed" if run.started_ms is None else "exit_status"
            return WorkloadState.FAILED, code, describe_end(run)
        case Outcome.STOPPED if run.stop_cause is StopCause.NO_PROGRESS:
            return WorkloadState.FAILED, "no_progress", run.detail
        case Outcome.EVICTED if spec.on_eviction == "stop":
            return WorkloadState.STOPPED, "evicted", run.detail
    return None


def describe_end(run: Run) -> str:
    if run.outcome is Outcome.FAILED:
        return run.detail or f"exited with status {run.exit_code}"
    if run.outcome is Outcome.LOST:
        return run.detail or "its runner or node was lost"
    return run.detail
