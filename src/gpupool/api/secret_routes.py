"""Routes for projects' secrets. None of them answers with a value."""

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from gpupool.api.access import Member
from gpupool.api.services import Plane
from gpupool.control import admission, secrets
from gpupool.control.rights import may_act_on
from gpupool.domain.specs.fields import Name, Text, Variable
from gpupool.domain.views import SecretInfo

router = APIRouter(tags=["secrets"])


class SecretRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    value: Text = Field(repr=False)
    project: Name | None = Field(None, description="The caller's only one, unless given.")


@router.put("/secrets/{name}")
def set_secret(caller: Member, plane: Plane, name: Variable, request: SecretRequest) -> SecretInfo:
    """Runs that start from now on get this value."""
    with plane.pool.changing():
        project = admission.project_for(plane.pool.spec, caller, request.project)
        info = secrets.set_secret(plane.pool, caller.user, project, name, request.value)
    plane.settle()
    return info


@router.get("/secrets")
def list_secrets(caller: Member, plane: Plane, project: str | None = None) -> list[SecretInfo]:
    with plane.pool.reading():
        return secrets.list_secrets(plane.pool, caller, project)


@router.delete("/secrets/{name}")
def delete_secret(caller: Member, plane: Plane, name: str, project: str | None = None) -> SecretInfo:
    with plane.pool.changing():
        # An admin can clear up after a project that has left the policy.
        if project is None or not may_act_on(plane.pool.spec, caller, project):
            project = admission.project_for(plane.pool.spec, caller, project)
        return secrets.delete_secret(plane.pool, caller.user, project, name)
