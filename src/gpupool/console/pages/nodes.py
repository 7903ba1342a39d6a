"""The list of nodes, and one node: its GPUs, the evidence, its timeline, and what an admin does to it."""

from collections import Counter
from typing import Literal, cast, get_args

from fastapi import APIRouter, Response

from gpupool.api import node_routes
from gpupool.console.forms import Form, Posted
from gpupool.console.paging import Filter, PageNumber, page_of
from gpupool.console.pictures.node_strip import node_strip
from gpupool.console.visit import AdminVisit, AnyVisit, Values, Visit
from gpupool.control.pool_views import node_infos
from gpupool.domain.errors import Conflict, InvalidInput
from gpupool.domain.health.acceptance import Depth
from gpupool.domain.health.rule import Urgency
from gpupool.domain.selection import EventSelection
from gpupool.domain.units import DAY_MS, MINUTE_MS
from gpupool.domain.views import NodeInfo
from gpupool.ledger.facts import NodeFact, subject_of

_STRIP_MS = 7 * DAY_MS
_EVENTS_SHOWN = 30
_LONGEST_REASON = 200

router = APIRouter()


@router.get("/nodes")
def nodes(visit: AnyVisit, state: Filter = "", search: Filter = "", page: PageNumber = 1) -> Response:
    part = search.strip().lower()

    def look() -> tuple[list[NodeInfo], Counter[str]]:
        with visit.pool.reading():
            infos = node_infos(visit.pool)
        ordered = sorted(infos, key=lambda one: (one.health != "faulty", not _needs_attention(one)))
        return ordered, Counter(name for one in infos for name in _groups_of(one))

    def gather() -> Values:
        infos, counts = visit.console.glances.at("nodes", look)
        shown = [one for one in infos if (not state or state in _groups_of(one)) and part in one.name.lower()]
        return {"page": page_of(shown, page), "counts": counts, "all": len(infos), "form": Form(visit.query)}

    return visit.show("nodes.html", gather)


def _needs_attention(node: NodeInfo) -> bool:
    return node.state not in ("ready", "spare") or node.health in ("warned", "faulty")


def _groups_of(node: NodeInfo) -> list[str]:
    return [node.state, *["attention"] * _needs_attention(node)]


@router.get("/nodes/{name}")
def node(visit: AnyVisit, name: str) -> Response:
    pool, plane = visit.pool, visit.plane

    def gather() -> Values:
        detail = node_routes.node(visit.caller, plane, name)
        spans = pool.store.spans_of([subject_of(NodeFact, name)])
        end_ms = pool.clock() + 1
        first_ms = min((one.start_ms for one in spans), default=end_ms)
        start_ms = min(max(end_ms - _STRIP_MS, first_ms), end_ms - MINUTE_MS)
        return {
            "node": detail,
            "gpus": plane.telemetry.gpus_of(visit.caller, name),
            "strip": node_strip(spans, start_ms, end_ms),
            "since": pool.local_time(start_ms),
            "events": pool.store.listings.events(EventSelection(node=name), _EVENTS_SHOWN),
        }

    return visit.show("node.html", gather)


@router.post("/nodes/{name}/{deed}")
def change_node(
    visit: AdminVisit,
    name: str,
    deed: Literal["drain", "resume", "test", "reboot", "replace", "proceed"],
    form: Posted,
) -> Response:
    try:
        _do(visit, name, deed, form)
    except (Conflict, InvalidInput) as error:
        return node(visit.back_at(f"/nodes/{name}", error, form=form.refused(error, form.values)), name)
    return visit.go_to(f"/nodes/{name}")


def _do(visit: Visit, name: str, deed: str, form: Form) -> None:
    when = cast(Urgency, form.choice("when", get_args(Urgency), "when-idle"))
    if len(reason := form.word("reason")) > _LONGEST_REASON:
        raise InvalidInput(f"give at most {_LONGEST_REASON} characters", ("reason",))
    target = visit.caller, visit.plane, name
    match deed:
        case "drain":
            node_routes.drain_node(*target, node_routes.DrainRequest(when=when, reason=reason))
        case "replace":
            node_routes.replace_node(*target, node_routes.DrainRequest(when=when, reason=reason))
        case "test":
            depth = cast(Depth, form.choice("depth", get_args(Depth), "standard"))
            node_routes.test_node(*target, node_routes.ExamRequest(when=when, depth=depth))
        case "reboot":
            node_routes.reboot_node(*target, node_routes.Leaving(when=when))
        case "resume":
            node_routes.resume_node(*target)
        case "proceed":
            node_routes.proceed_with_node(*target)
