"""What happened, and who did it."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from gpupool.console.forms import Form
from gpupool.console.paging import PAGE_SIZE, Filter
from gpupool.console.visit import AnyVisit, Values
from gpupool.domain.selection import EventSelection

router = APIRouter()


@router.get("/events")
def events(
    visit: AnyVisit,
    kind: Filter = "",
    search: Filter = "",
    node: Filter = "",
    work: Filter = "",
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
) -> Response:
    listings = visit.pool.store.listings
    wanted = EventSelection(kind=kind, node=node, workload_id=work, search=search.strip(), before=before)

    def gather() -> Values:
        found = listings.events(wanted, PAGE_SIZE + 1)
        return {
            "events": found[:PAGE_SIZE],
            "has_more": len(found) > PAGE_SIZE,
            "kinds": sorted({*visit.console.glances.at("kinds", listings.event_kinds), kind} - {""}),
            "form": Form(visit.query),
        }

    return visit.show("events.html", gather)
