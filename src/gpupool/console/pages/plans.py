"""The planner: upload files or use the pool's record, watch the progress, and read the report."""

from contextlib import suppress

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from gpupool.console.forms import Form, Posted
from gpupool.console.paging import PageNumber, page_of
from gpupool.console.plans import options
from gpupool.console.plans.shelf import MAX_UPLOAD_BYTES, Plan
from gpupool.console.plans.upload import MOST_FILES, Upload
from gpupool.console.visit import AnyVisit, Values
from gpupool.domain.errors import NotFound, PoolError
from gpupool.readers.limits import in_words
from gpupool.readers.sacct_command import SACCT_COMMAND_FOR_A_PLAN

# The report's own policy, in its head, lets only its two scripts run. This also keeps it from the session.
_REPORT_POLICY = "sandbox allow-scripts; frame-ancestors 'none'"

router = APIRouter()


@router.get("/plans")
def plans(visit: AnyVisit, page: PageNumber = 1) -> Response:
    def gather() -> Values:
        return {
            "page": page_of(visit.console.shelf.plans(visit.caller), page),
            "options": options,
            "most_bytes": MAX_UPLOAD_BYTES,
            "limits": f"At most {MOST_FILES} files and {in_words(MAX_UPLOAD_BYTES)}",
            "sacct": SACCT_COMMAND_FOR_A_PLAN,
        }

    return visit.show("plans.html", gather)


@router.post("/plans")
async def start_plan(visit: AnyVisit) -> Response:
    console, request, upload = visit.console, visit.request, None
    try:
        with console.shelf.drafting(
            visit.caller.user, int(request.headers.get("content-length", 0))
        ) as plan_id:
            upload = Upload(console.shelf.inputs(plan_id))
            await upload.receive(request, console.host.wait_for_lull)
            files = tuple(upload.files["files"]), "".join(upload.files["policy"])
            await run_in_threadpool(console.shelf.add, plan_id, options.given_in(upload.fields), *files)
    except PoolError as error:
        if upload is None:
            upload = Upload(None)
            with suppress(PoolError):
                await upload.receive(request, console.host.wait_for_lull)
        form = Form(upload.fields).refused(error, {*options.OPTIONS, "files", "policy"})
        return await run_in_threadpool(plans, visit.back_at("/plans", error, form=form))
    console.planner.wake()
    return visit.go_to(f"/plans/{plan_id}")


@router.get("/plans/{plan_id}")
def plan(visit: AnyVisit, plan_id: str) -> Response:
    console = visit.console

    def gather() -> Values:
        found = console.shelf.find(visit.caller, plan_id)
        ahead = sum(not one.is_over and one.asked_ms < found.asked_ms for one in console.shelf.plans())
        return {
            "plan": found,
            "ahead": ahead,
            "progress": console.planner.progress,
            "options": options,
            "asked": _form_of(found),
        }

    return visit.show("plan.html", gather)


def _form_of(plan: Plan) -> Form:
    fault, problem = options.at_fault(plan.problem) if plan.state == "failed" else ("", "")
    return Form(plan.options, fault, problem if fault else "")


@router.post("/plans/{plan_id}/again")
def plan_again(visit: AnyVisit, plan_id: str, form: Posted) -> Response:
    shelf = visit.console.shelf
    earlier = shelf.find(visit.caller, plan_id)
    try:
        with shelf.drafting(visit.caller.user) as new_id:
            shelf.share_files(earlier, new_id)
            shelf.add(new_id, options.given_in(form.values), earlier.files, earlier.policy)
    except PoolError as error:
        return plan(
            visit.back_at(f"/plans/{plan_id}", error, form=form.refused(error, options.OPTIONS)), plan_id
        )
    visit.console.planner.wake()
    return visit.go_to(f"/plans/{new_id}")


@router.post("/plans/{plan_id}/stop")
def stop_plan(visit: AnyVisit, plan_id: str) -> Response:
    found = visit.console.shelf.find(visit.caller, plan_id)
    visit.console.planner.stop(found.id, f"stopped by {visit.caller.user}")
    return visit.go_to(f"/plans/{found.id}")


@router.post("/plans/{plan_id}/delete")
def delete_plan(visit: AnyVisit, plan_id: str) -> Response:
    found = visit.console.shelf.find(visit.caller, plan_id)
    visit.console.planner.stop(found.id, "deleted")
    visit.console.shelf.remove(found.id)
    return visit.go_to("/plans")


@router.get("/plans/{plan_id}/report")
def plan_report(visit: AnyVisit, plan_id: str, download: bool = False) -> Response:
    found = visit.console.shelf.find(visit.caller, plan_id)
    if found.state != "succeeded":
        raise NotFound("this plan has no report")
    return FileResponse(
        visit.console.shelf.report(found.id),
        headers={"Content-Security-Policy": _REPORT_POLICY},
        media_type="text/html",
        filename=f"plan-{found.id.removeprefix('p-')}.html" if download else None,
    )
