"""What jobs and endpoints share: their list, their page, their log, and what is done to them."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from gpupool.console.forms import Form
from gpupool.console.paging import page_from, window_of
from gpupool.console.pictures.hours import stacked
from gpupool.console.visit import MemberVisit, Values, Visit
from gpupool.control.access import keys
from gpupool.control.views import listing
from gpupool.control.views.log_tail import LogFollower
from gpupool.control.work import restarts
from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIXES
from gpupool.domain.errors import Conflict, InvalidInput
from gpupool.domain.selection import EventSelection, Window, WorkSelection
from gpupool.domain.views.pool import LogPage, WorkloadDetail
from gpupool.reports.traffic import traffic_facts
from gpupool.reports.workloads import efficiency_facts

_RUNS_SHOWN = 20
_EVENTS_SHOWN = 20
_KEYS_SHOWN = 50
_EFFICIENCY_LABELS = {"gpu-hours": "GPU-hours", "efficiency": "while held"}

router = APIRouter()


def listed_work(visit: Visit, live: list[listing.Entry], wanted: WorkSelection, number: int) -> Values:
    """Live work comes first, and what has ended follows."""
    pool, window = visit.pool, window_of(number)
    matches = [] if wanted.state in listing.FINAL_STATES else listing.matching(live, wanted)
    rows = listing.describe(pool, matches, window)
    rest = Window(max(0, window.skip - len(matches)), min(window.size, sum(window) - len(matches)))
    if rest.size > 0 and wanted.state not in listing.LIVE_STATES:
        rows += listing.ended(pool, wanted, rest)
    rows = [visit.plane.annotated(one) for one in rows]
    total = len(matches) if wanted.state in listing.LIVE_STATES else None
    counted = listing.matching(live, replace(wanted, state=""))
    waiting = sum(one.is_waiting for one in counted)
    counts = {"running": len(counted) - waiting, "waiting": waiting}
    return {"page": page_from(rows, number, total), "counts": counts, "form": Form(visit.query)}


def workload_page(visit: Visit, name: str) -> Response:
    plane, caller = visit.plane, visit.caller
    first = plane.show(caller, name)
    unused = [first]
    is_own = visit.may_act_on(first.project) and not first.id.startswith(FOREIGN_PREFIXES)

    def gather() -> Values:
        work = unused.pop() if unused else plane.show(caller, first.id)
        command, spent = (work.spec or {}).get("command") or "", work.efficiency
        split = spent and {
            "busy": spent.busy_gpu_hours or 0,
            "idle": spent.idle_gpu_hours or 0,
            "unmeasured": spent.unmeasured_gpu_hours,
        }
        return {
            "work": work,
            "is_own": is_own,
            "command": command if isinstance(command, str) else shlex.join(command),
            "runs": sorted(work.runs, key=lambda run: (run.ended_at is not None, -run.attempt))[:_RUNS_SHOWN],
            "efficiency": [
                (_EFFICIENCY_LABELS.get(name, name), text) for name, text in efficiency_facts(spent)
            ]
            if spent
            else [],
            "activity": stacked(split, spent.gpu_hours)
            if split and spent and spent.busy_share is not None
            else [],
            "events": visit.pool.store.listings.events(EventSelection(workload_id=work.id), _EVENTS_SHOWN),
            **(_of_endpoint(visit, work) if work.kind == "endpoint" else {}),
        }

    log = LogFollower(visit.pool, plane.engine, caller, first.id) if is_own else None
    return visit.show(f"{first.kind}.html", gather, log)


def _of_endpoint(visit: Visit, endpoint: WorkloadDetail) -> Values:
    with visit.pool.reading():
        theirs = keys.list_keys(visit.pool, visit.caller)
    opening = [
        one for one in theirs if one.project == endpoint.project and one.endpoint in (None, endpoint.name)
    ]
    opening.sort(key=lambda one: (one.revoked_at is not None, -one.created_at.timestamp()))
    rates = visit.plane.traffic.meter.by_slice(endpoint.id) if endpoint.traffic else []
    live = visit.pool.workloads.get(endpoint.id)
    return {
        "may_roll_back": bool(live and restarts.version_before(live)),
        "rates": rates,
        "peak": max((one[0] for one in rates if one), default=0),
        "traffic": traffic_facts(endpoint.traffic) if endpoint.traffic else [],
        "keys": opening[:_KEYS_SHOWN],
        "more_keys": len(opening[_KEYS_SHOWN:]),
        "key_usage": visit.console.glances.at("key usage", visit.plane.traffic.key_usage) if opening else {},
        "models": (endpoint.spec or {}).get("models") or [endpoint.name],
        "gateway_url": visit.console.status().gateway_url,
    }


@router.post("/work/{name}/{deed}")
def change_work(visit: MemberVisit, name: str, deed: Literal["stop", "restart", "rollback"]) -> Response:
    plane = visit.plane
    work = plane.show(visit.caller, name)
    address = f"/{work.kind}s/{work.id}"
    try:
        {"stop": plane.stop, "restart": plane.restart, "rollback": plane.roll_back}[deed](
            visit.caller, work.id
        )
    except (Conflict, InvalidInput) as error:
        return workload_page(visit.back_at(address, error), work.id)
    return visit.go_to(address)


@router.get("/work/{name}/log")
def whole_log(visit: MemberVisit, name: str) -> Response:
    first = visit.plane.logs(visit.caller, name, None, None)
    work = first.workload

    def text(page: LogPage) -> Iterator[bytes]:
        source = None
        while True:
            for chunk in page.chunks:
                if source != (source := (chunk.task, chunk.attempt, chunk.rank)):
                    task = "" if chunk.task is None else f"task {chunk.task}, "
                    yield f"\n--- {task}run {chunk.attempt} on {chunk.node} ---\n".encode()
                yield chunk.text.encode()
            if not page.more:
                return
            page = visit.plane.logs(visit.caller, work.id, None, page.cursor)

    saved_as = {"Content-Disposition": f'attachment; filename="{work.name}.log"'}
    return StreamingResponse(text(first), headers=saved_as, media_type="text/plain")
