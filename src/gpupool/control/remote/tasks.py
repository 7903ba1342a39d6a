"""Which task a visit goes to, and who may make one."""

from collections.abc import Callable
from typing import NamedTuple

from gpupool.control.access.rights import require_project, require_trusted_with_owner
from gpupool.control.clusters import on_kubernetes
from gpupool.control.endpoints.revisions import same_spec
from gpupool.control.pool import Pool
from gpupool.domain.errors import Conflict, Forbidden, InvalidInput, did_you_mean
from gpupool.domain.role import Caller, Role
from gpupool.domain.run import Run
from gpupool.domain.specs.work import WorkSpec
from gpupool.domain.workload import Workload
from gpupool.engines.protocol import LogSource


class Destination(NamedTuple):
    task: LogSource
    upload_id: str | None


def require_entry(pool: Pool, caller: Caller, workload: Workload) -> None:
    """A visit runs code as the work's Unix user, so it is for those whose own work would run as that user."""
    require_project(pool.spec, caller, workload.project)
    require_trusted_with_owner(caller, pool.owner)
    guarantee = workload.spec.guarantee if workload.spec.guarantee in pool.spec.guarantees else None
    own = on_kubernetes.runs_as(pool.spec, caller.user, guarantee, pool.owner)
    if caller.role is not Role.ADMIN and own != workload.unix_user:
        raise Forbidden(f"'{workload.name}' runs as Unix user {workload.unix_user}, and your work does not")


def destination(pool: Pool, workload: Workload, node: str | None) -> Destination:
    """`node` is a name, a job's rank or a replica's number. Default: rank 0, or the newest replica."""
    runs = sorted(filter(is_open, pool.runs_of(workload.id)), key=lambda run: -run.attempt)
    if not runs:
        raise Conflict(_why_closed(pool, workload))
    seats = [(run, rank, place.node) for run in runs for rank, place in enumerate(run.placements)]
    named = [
        (run, rank)
        for run, rank, name in seats
        if node in (None, name, str(rank if workload.kind == "job" else run.attempt))
    ]
    for run, rank in named:
        if spec_of(workload, run) or not any(spec.upload_id for _, spec in known_versions(workload)):
            return destination_in(workload, run, rank)
    if named:
        raise Conflict(
            f"replica {named[0][0].attempt} of '{workload.name}' is of a version that was replaced, so its "
            "folder is unknown. Enter a newer one"
        )
    hint = did_you_mean(node or "", {name for _, _, name in seats})
    raise InvalidInput(f"'{workload.name}' is not running on a node, rank or replica '{node!s:.80}'.{hint}")


def destination_in(workload: Workload, run: Run, rank: int) -> Destination:
    task = LogSource(workload.id, run.id, rank, workload.unix_user, run.placements[rank].node)
    spec = spec_of(workload, run)
    return Destination(task, spec.upload_id if spec else None)


def spec_of(workload: Workload, run: Run) -> WorkSpec | None:
    """During an update, a replica may be of a version before, or of one that the endpoint has forgotten."""
    if run.revision == workload.revision:
        return workload.spec
    return next((spec for one, spec in known_versions(workload) if same_spec(one, run.revision)), None)


def known_versions(workload: Workload) -> list[tuple[int, WorkSpec]]:
    """The revision and spec of its own, and of those to which it can be rolled back."""
    older = filter(None, (workload.rollout.good, workload.rollout.earlier))
    return [(workload.revision, workload.spec), *((one.revision, one.spec) for one in older)]


def is_open(run: Run) -> bool:
    return run.started_ms is not None and run.stop_cause is None and not run.is_vacated


def _why_closed(pool: Pool, workload: Workload) -> str:
    if workload.ended_ms is not None:
        return f"'{workload.name}' has {workload.final_state}, so there is nothing to run beside"
    if workload.indices:
        first = f"{workload.name}+{workload.indices[0]}"
        return f"'{workload.name}' is an array. Name one of its tasks, like {first}"
    if any(run.stop_cause for run in pool.runs_of(workload.id)):
        return f"'{workload.name}' is stopping"
    return f"'{workload.name}' is not running yet. `gpupool show {workload.name}` says why"


class ChosenRuns:
    """The open runs whose spec passes a test. Each is tested once, so a look costs little in a large pool."""

    def __init__(self, pool: Pool, is_chosen: Callable[[WorkSpec], object]) -> None:
        self._pool = pool
        self._is_chosen = is_chosen
        self._tested: set[str] = set()
        self._chosen: set[str] = set()

    def now(self) -> list[tuple[Workload, Run]]:
        pool = self._pool
        with pool.reading():
            if pool.runs.keys() != self._tested:
                new = (pool.runs[one] for one in pool.runs.keys() - self._tested)
                specs = ((run.id, spec_of(pool.workloads[run.workload_id], run)) for run in new)
                chosen = {run_id for run_id, spec in specs if spec and self._is_chosen(spec)}
                self._chosen, self._tested = (self._chosen | chosen) & pool.runs.keys(), set(pool.runs)
            runs = filter(is_open, map(pool.runs.__getitem__, sorted(self._chosen)))
            return [(pool.workloads[run.workload_id], run) for run in runs]
