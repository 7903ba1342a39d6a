"""The list of jobs, and one job."""

from typing import Literal

from fastapi import APIRouter, Response

from gpupool.console.pages.workload import listed_work, workload_page
from gpupool.console.paging import Filter, PageNumber
from gpupool.console.visit import AnyVisit, Visit
from gpupool.control.views import listing
from gpupool.domain.selection import WorkSelection

router = APIRouter()


@router.get("/jobs")
def jobs(
    visit: AnyVisit,
    state: Literal["", "running", "waiting", "succeeded", "failed", "stopped"] = "",
    project: Filter = "",
    user: Filter = "",
    search: Filter = "",
    page: PageNumber = 1,
) -> Response:
    wanted = WorkSelection(
        kind="job", state=state, project=project.strip(), user=user.strip(), search=search.strip()
    )
    return visit.show("jobs.html", lambda: listed_work(visit, live_jobs(visit), wanted, page))


@router.get("/jobs/{name}")
def job(visit: AnyVisit, name: str) -> Response:
    return workload_page(visit, name)


def live_jobs(visit: Visit) -> list[listing.Entry]:
    return visit.console.glances.at("jobs", lambda: listing.live_entries(visit.pool, "job"))
