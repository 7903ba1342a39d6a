"""The first page: this month's hours, every GPU now, and the queue."""

from datetime import timedelta
from typing import Literal

from fastapi import APIRouter, Response
from markupsafe import Markup

from gpupool.console.pages.jobs import live_jobs
from gpupool.console.pages.usage import hours_picture
from gpupool.console.paging import Filter
from gpupool.console.periods import this_month, usage_report
from gpupool.console.pictures.gpu_map import gpu_map
from gpupool.console.rendering import render
from gpupool.console.visit import AnyVisit, Values, Visit
from gpupool.control.repair.views import health_of
from gpupool.control.views import listing
from gpupool.domain.selection import Window
from gpupool.ledger.question import Question

_QUEUE_SHOWN = 10

router = APIRouter()


@router.get("/")
def overview(visit: AnyVisit, colour: Literal["project", "load"] = "project", only: Filter = "") -> Response:
    glances = visit.console.glances

    def gather() -> Values:
        report = usage_report(visit, Question(by=("commitment",), month=this_month(visit), daily=True))
        next_month = (visit.now.date().replace(day=28) + timedelta(days=4)).replace(day=1)
        return {
            "status": visit.console.status(),
            "report": report,
            "picture": report
            and glances.at(("month", report.end), lambda: hours_picture(report, next_month)),
            "colour": colour,
            "only": only,
            "map": glances.at(("map", colour, only), lambda: _map(visit, colour, only)),
            **glances.at("queue", lambda: _queue(visit)),
        }

    return visit.show("overview.html", gather)


def _map(visit: Visit, colour: str, only: str) -> Markup:
    pool, telemetry = visit.pool, visit.plane.telemetry
    if colour == "load":
        telemetry.sink.note_watcher()
    with pool.reading():
        survey = telemetry.survey()
        healths = {name: health_of(pool, name) for name in pool.repairs if name in pool.nodes}
    faults = {name: reason for name, (health, reason) in healths.items() if health == "faulty"}
    drawn = gpu_map(survey, faults, visit.console.colours, colour, only)
    return Markup(render("gpu_map.html", map=drawn, colour=colour, only=only))


def _queue(visit: Visit) -> Values:
    waiting = [one for one in live_jobs(visit) if one.is_waiting]
    endpoints = listing.live_entries(visit.pool, "endpoint")
    served = listing.describe(visit.pool, endpoints, Window(0, 200))
    return {
        "waiting": len(waiting),
        "queue": list(
            map(visit.plane.annotated, listing.describe(visit.pool, waiting, Window(0, _QUEUE_SHOWN)))
        ),
        "short_endpoints": [one for one in served if one.reason and one.state != "idle"][:_QUEUE_SHOWN],
    }
