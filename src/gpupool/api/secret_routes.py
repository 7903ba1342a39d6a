"""Routes for secrets. None of them answers with a value."""

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from gpupool.api.access import Member
from gpupool.api.services import Plane
from gpupool.control.access import secrets
from gpupool.control.access.rights import may_act_on
from gpupool.control.work import admission
from gpupool.domain.errors import Forbidden, InvalidInput
from gpupool.domain.role import Caller, Role
from gpupool.domain.secret import CONTROL_PLANE
from gpupool.domain.specs.fields import Name, Text, Variable
from gpupool.domain.views.pool import SecretInfo

router = APIRouter(tags=["secrets"])


class SecretRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    value: Text = Field(repr=False)
    project: Name | None = Field(None, description="The caller's only one, unless given.")
    control_plane: bool = Field(False, description="For the provider and alerts, and no run. Admins only.")


@router.put("/secrets/{name}")
def set_secret(caller: Member, plane: Plane, name: Variable, request: SecretRequest) -> SecretInfo:
    """Runs that start from now on get this value."""
    with plane.pool.changing():
        if request.control_plane:
            project = _control_plane(caller, request.project)
        else:
            project = admission.project_for(plane.pool.spec, caller, request.project)
        info = secrets.set_secret(plane.pool, caller.user, project, name, request.value)
    plane.settle()
    return info


@router.get("/secrets")
def list_secrets(caller: Member, plane: Plane, project: str | None = None) -> list[SecretInfo]:
    with plane.pool.reading():
        return secrets.list_secrets(plane.pool, caller, project)


@router.delete("/secrets/{name}")
def delete_secret(
    caller: Member, plane: Plane, name: str, project: str | None = None, control_plane: bool = False
) -> SecretInfo:
    with plane.pool.changing():
        if control_plane:
            project = _control_plane(caller, project)
        # An admin can clear up after a project that has left the policy.
        elif not project or not may_act_on(plane.pool.spec, caller, project):
            project = admission.project_for(plane.pool.spec, caller, project)
        return secrets.delete_secret(plane.pool, caller.user, project, name)


def _control_plane(caller: Caller, project: str | None) -> str:
    if caller.role is not Role.ADMIN:
        raise Forbidden("only an admin may change the control plane's secrets")
    if project is not None:
        raise InvalidInput("a secret is a project's or the control plane's, not both", ("project",))
    return CONTROL_PLANE
