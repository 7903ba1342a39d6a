"""Routes for jobs, endpoints and specs."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field, WrapValidator

from gpupool.api.access import Anyone, Member
from gpupool.api.services import Plane
from gpupool.control.views.logs import LogChoice
from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.fields import MAX_ENTRIES, Label, Text, Variable
from gpupool.domain.specs.parsing import Spec, parse_spec
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.views.pool import Applied, LogPage, WorkloadDetail, WorkloadInfo

MAX_ENDED_LISTED = 100_000
MAX_INHERITED_VARIABLES = 100

router = APIRouter(tags=["workloads"])

# Specs are checked by `parse_spec`, whose errors say what was meant.
_AS_SENT = WrapValidator(lambda spec, _validate: spec)


class _Submission(BaseModel):
    model_config = ConfigDict(extra="forbid")

    inherited_env: dict[Variable, Text] = Field(
        default_factory=dict,
        max_length=MAX_INHERITED_VARIABLES,
        json_schema_extra={"additionalProperties": False},
        description="Variables from the submitter's shell, such as PATH. The spec's `env` overrides them.",
    )


class JobRequest(_Submission):
    spec: Annotated[JobSpec, _AS_SENT]


class ApplyRequest(_Submission):
    spec: Annotated[Spec, _AS_SENT]
    again: bool = Field(False, description="Run a job although an identical one has ended.")
    dry_run: bool = False
    alongside: list[Label] = Field(
        [], max_length=MAX_ENTRIES, description="Names that a dry run's `after` may have."
    )


@router.post("/apply")
def apply(caller: Member, plane: Plane, request: ApplyRequest) -> Applied:
    """Create or update a job or an endpoint, or, as an admin, the pool's policy."""
    spec, expected = parse_spec(request.spec), request.alongside if request.dry_run else ()
    return plane.apply(caller, spec, request.inherited_env, request.again, request.dry_run, expected)


@router.post("/jobs", status_code=201)
def submit(caller: Member, plane: Plane, request: JobRequest) -> WorkloadInfo:
    """Submit a new job, whatever ran before."""
    spec = parse_spec(request.spec)
    if not isinstance(spec, JobSpec):
        raise InvalidInput(
            f"only a job can be submitted, and this is of kind '{spec.kind}'. Apply it", ("kind",)
        )
    return plane.submit(caller, spec, request.inherited_env)


@router.get("/workloads")
def workloads(
    _: Anyone,
    plane: Plane,
    ended: Annotated[int, Query(ge=0, le=MAX_ENDED_LISTED)] = 0,
    project: str | None = None,
) -> list[WorkloadInfo]:
    """The live jobs and endpoints, and the latest `ended` of the rest."""
    return plane.workloads(ended, project)


@router.get("/workloads/{name}")
def show(caller: Anyone, plane: Plane, name: str, project: str | None = None) -> WorkloadDetail:
    """One workload, by id or name."""
    return plane.show(caller, name, project)


@router.post("/workloads/{name}/stop")
def stop(caller: Member, plane: Plane, name: str, project: str | None = None) -> WorkloadInfo:
    """Begin to stop a workload. Its runs get their grace."""
    return plane.stop(caller, name, project)


@router.post("/workloads/{name}/restart")
def restart(caller: Member, plane: Plane, name: str, project: str | None = None) -> WorkloadInfo:
    """Replace an endpoint's replicas one by one, requeue a running job, or start again what has ended."""
    return plane.restart(caller, name, project)


@router.post("/workloads/{name}/rollback")
def rollback(caller: Member, plane: Plane, name: str, project: str | None = None) -> WorkloadInfo:
    """Undo an endpoint's update, or go back to the version before."""
    return plane.roll_back(caller, name, project)


@router.get("/workloads/{name}/logs")
def logs(
    caller: Member,
    plane: Plane,
    name: str,
    project: str | None = None,
    cursor: str | None = None,
    node: Annotated[str | None, Query(description="A node's name, or a rank.")] = None,
    attempt: Annotated[
        int | None, Query(gt=-(10**9), lt=10**9, description="From 1, or back from -1.")
    ] = None,
) -> LogPage:
    """The next page of a workload's output. An array's is that of its tasks, in their order."""
    return plane.logs(caller, name, project, cursor, LogChoice(node, attempt))
