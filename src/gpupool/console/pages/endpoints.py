"""The list of endpoints, and one endpoint with its keys and its box for tries."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse, StreamingResponse

from gpupool.api import credential_routes
from gpupool.console.forms import Form, Posted
from gpupool.console.pages.workload import listed_work, workload_page
from gpupool.console.paging import Filter, PageNumber
from gpupool.console.relay import METHODS, Try
from gpupool.console.visit import AnyVisit, MemberVisit, Values, Visit
from gpupool.control.access.rights import require_project
from gpupool.control.views import listing
from gpupool.domain.errors import Conflict, InvalidInput, Unavailable
from gpupool.domain.selection import WorkSelection
from gpupool.domain.views.pool import WorkloadDetail

_LIMITS = {"requests_per_minute": 10**9, "tokens_per_minute": 10**12}

router = APIRouter()


@router.get("/endpoints")
def endpoints(visit: AnyVisit, project: Filter = "", search: Filter = "", page: PageNumber = 1) -> Response:
    wanted = WorkSelection(kind="endpoint", project=project.strip(), search=search.strip())

    def gather() -> Values:
        live = listing.live_entries(visit.pool, "endpoint")
        return {**listed_work(visit, live, wanted, page), "traffic_of": visit.plane.traffic.info}

    return visit.show("endpoints.html", gather)


@router.get("/endpoints/{name}")
def endpoint(visit: AnyVisit, name: str) -> Response:
    return workload_page(visit, name)


@router.post("/endpoints/{name}/keys")
def create_key(visit: MemberVisit, name: str, form: Posted) -> Response:
    found = _own_endpoint(visit, name)
    address = f"/endpoints/{found.id}"
    try:
        key = credential_routes.create_key(visit.caller, visit.plane, _key_request(found, form))
    except InvalidInput as error:
        return workload_page(visit.back_at(address, error, form=form.refused(error, form.values)), found.id)
    return workload_page(visit.back_at(address, secret=key.secret), found.id)


@router.post("/endpoints/{name}/keys/{key_id}/revoke")
def revoke_key(visit: MemberVisit, name: str, key_id: str) -> Response:
    found = _own_endpoint(visit, name)
    address = f"/endpoints/{found.id}"
    try:
        credential_routes.revoke_key(visit.caller, visit.plane, visit.console.host, key_id)
    except Unavailable as error:
        return workload_page(visit.back_at(address, error), found.id)
    return visit.go_to(address)


@router.post("/endpoints/{name}/try")
def try_endpoint(visit: MemberVisit, name: str, form: Posted) -> Response:
    """The answer is text, whatever the endpoint calls it. A refusal's first line is the field at fault."""
    found, relay = _own_endpoint(visit, name), visit.console.relay
    try:
        if found.ended_at:
            raise Conflict("this endpoint has stopped")
        asked = Try(form.choice("method", METHODS, "POST"), form.word("path"), form["body"])
        request = relay.request_for(visit.caller, found, asked)
    except (Conflict, InvalidInput, Unavailable) as error:
        return PlainTextResponse(f"{next(iter(error.field), '')}\n{error.message}", error.http_status)
    unbuffered = {"X-Accel-Buffering": "no"}
    return StreamingResponse(relay.answer_to(request), headers=unbuffered, media_type="text/plain")


def _own_endpoint(visit: Visit, name: str) -> WorkloadDetail:
    found = visit.plane.show(visit.caller, name)
    require_project(visit.pool.spec, visit.caller, found.project)
    if found.kind != "endpoint":
        raise InvalidInput(f"'{found.name}' is a job, and takes no calls")
    return found


def _key_request(endpoint: WorkloadDetail, form: Form) -> credential_routes.KeyRequest:
    if len(name := form.word("name")) > 256 or not name.isprintable():
        raise InvalidInput("give one line of at most 256 characters", ("name",))
    limits = {field: form.word(field) for field in _LIMITS if form.word(field)}
    for field, text in limits.items():
        if not (text.isascii() and text.isdigit() and len(text) < 14 and 1 <= int(text) <= _LIMITS[field]):
            raise InvalidInput(f"give a whole number from 1 to {_LIMITS[field]:,}, or nothing", (field,))
    priority = form.choice("priority", ("normal", "low"), "normal")
    return credential_routes.KeyRequest.model_validate(
        {"endpoint": endpoint.id, "name": name or None, "priority": priority, **limits}
    )
