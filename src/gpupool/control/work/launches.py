"""What the engine is told to start."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gpupool.control.access import secrets
from gpupool.control.demands import ask_of
from gpupool.control.pool import Pool
from gpupool.control.work import runs
from gpupool.control.work.containers import container_of
from gpupool.control.wrappers.wrapping import with_ray, with_setup, with_upload
from gpupool.domain.clusters.ticket import Ticket
from gpupool.domain.priority import Priority
from gpupool.domain.report import RunReport, TaskReport
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.workload import Workload, workload_id_of
from gpupool.engines.protocol import Launch, Service, Wish
from gpupool.policy.outcome import CANNOT_RUN


def fail_unlaunchable(pool: Pool, reports: Mapping[str, RunReport]) -> None:
    """A run whose secrets cannot be read ends like one whose program is missing."""
    for run in list(pool.runs.values()) if pool.unreadable_secrets else ():
        if run.id not in reports and (problem := secrets.why_unusable(pool, pool.workloads[run.workload_id])):
            failure = TaskReport(ended_ms=pool.now_ms, exit_code=CANNOT_RUN, problem=problem)
            runs.take_report(pool, run, RunReport((failure,)))


def due(pool: Pool, reports: Mapping[str, RunReport]) -> Iterator[Launch]:
    """What the record has and the engine lacks, the most urgent first."""
    for run in pool.runs.values():
        report = reports.get(run.id)
        if run.stop_cause is None and (report is None or report.wait is not None):
            workload = pool.workloads[run.workload_id]
            launch = _launch(pool, workload, run.id, run.secret, run.attempt - 1)
            launch = replace(launch, placements=run.placements, holder_id=run.holder_id)
            yield _wrapped(pool, workload, launch)
    unsent = (ticket for ticket in pool.tickets.values() if ticket.id not in reports)
    for ticket in sorted(unsent, key=lambda one: (not one.is_block, -one.priority.level, one.created_ms)):
        claim = pool.state.holdings.get(ticket.demand_id)
        pinned = tuple(placement.node for placement in claim.placements) if claim else ()
        if ticket.is_block:
            yield _holder(pool, ticket, pinned)
        elif not secrets.why_unusable(pool, pool.workloads[workload_id_of(ticket.demand_id)]):
            yield _queued(pool, ticket, pinned)


def _queued(pool: Pool, ticket: Ticket, pinned: tuple[str, ...]) -> Launch:
    workload = pool.workloads[workload_id_of(ticket.demand_id)]
    ask = ask_of(workload)
    shape = ask.nodes, ask.gpus, ask.gpu_type, ask.millicpus, ask.memory_mib
    wish = Wish(workload.project, ticket.priority, *shape, pinned=pinned)
    launch = _launch(pool, workload, ticket.id, ticket.secret, workload.attempts)
    return _wrapped(pool, workload, replace(launch, wish=wish))


def _wrapped(pool: Pool, workload: Workload, launch: Launch) -> Launch:
    """The setup comes first, since it may be what provides Ray."""
    spec = workload.spec
    if isinstance(spec, JobSpec) and spec.ray:
        launch = with_ray(launch, spec.gpus.gpus, pool.random_hex(32))
    launch = with_setup(launch, spec.setup) if spec.setup else launch
    return with_upload(launch, spec.upload_id, workload.uploads_id) if spec.upload_id else launch


def _holder(pool: Pool, ticket: Ticket, pinned: tuple[str, ...]) -> Launch:
    guarantee = pool.spec.guarantees[ticket.name]
    shape = 1, guarantee.block, guarantee.gpu_type
    wish = Wish(ticket.project, Priority.SERVING, *shape, holds=ticket.name, pinned=pinned)
    name = f"guarantee-{ticket.name}"
    return Launch(ticket.id, ticket.id, name, ticket.unix_user, (), None, {}, (), 0, 0, wish=wish)


def _launch(pool: Pool, workload: Workload, run_id: str, secret: str, earlier_runs: int) -> Launch:
    spec = workload.spec
    if isinstance(spec, JobSpec):
        restarts, time_limit_ms, service = earlier_runs, spec.time_limit_ms, None
    else:
        restarts, time_limit_ms = 0, None
        service = Service(
            spec.ready, spec.ready_timeout_ms, spec.drain_timeout_ms, secret, workload.is_on_trial
        )
    return Launch(
        run_id=run_id,
        workload_id=workload.id,
        name=workload.name,
        unix_user=workload.unix_user,
        command=spec.argv,
        workdir=spec.workdir,
        env={**workload.inherited_env, **spec.env},
        placements=(),
        restarts=restarts,
        grace_ms=spec.grace_ms,
        time_limit_ms=time_limit_ms,
        service=service,
        secrets=secrets.values_for(pool, workload.project, spec),
        container=container_of(pool.spec, spec),
        submitted_ms=workload.submitted_ms if isinstance(spec, JobSpec) else None,
    )
