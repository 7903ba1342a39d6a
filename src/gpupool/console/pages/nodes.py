"""The list of nodes, and one node: its GPUs, the evidence, its timeline, and what an admin does to it."""

from collections import Counter
from typing import Literal, cast, get_args

from fastapi import APIRouter, Response

from gpupool.api import node_routes
from gpupool.console.forms import Form, Posted
from gpupool.console.paging import Filter, PageNumber, page_of
from gpupool.console.pictures.node_strip import node_strip
from gpupool.console.visit import AdminVisit, AnyVisit, Values, Visit
from gpupool.control.pool import Pool
from gpupool.control.repair.views import health_of
from gpupool.control.views.pool_views import doubt_about, in_order, node_infos
from gpupool.domain.errors import Conflict, InvalidInput
from gpupool.domain.health.acceptance import Depth
from gpupool.domain.health.rule import Urgency
from gpupool.domain.selection import EventSelection
from gpupool.domain.units import DAY_MS, MINUTE_MS
from gpupool.ledger.record.facts import NodeFact, subject_of

_STRIP_MS = 7 * DAY_MS
_EVENTS_SHOWN = 30
_LONGEST_REASON = 200

router = APIRouter()


@router.get("/nodes")
def nodes(visit: AnyVisit, state: Filter = "", search: Filter = "", page: PageNumber = 1) -> Response:
    pool, part = visit.pool, search.strip().lower()

    def gather() -> Values:
        groups, counts = visit.console.glances.at("nodes", lambda: _groups_by_node(pool))
        shown = page_of([name for name, its in groups.items() if state in its and part in name.lower()], page)
        with pool.reading():
            infos = node_infos(pool, [name for name in shown.rows if name in pool.nodes])
        return {"page": shown, "nodes": infos, "counts": counts, "form": Form(visit.query)}

    return visit.show("nodes.html", gather)


def _groups_by_node(pool: Pool) -> tuple[dict[str, list[str]], Counter[str]]:
    """The tabs that list each node, with those in trouble first, and how many each tab has."""
    with pool.reading():
        standings = {
            name: ("unknown" if doubt_about(pool, node) else str(node.state), health_of(pool, name)[0])
            for name, node in pool.nodes.items()
        }
    groups = {
        name: [
            "",
            state,
            *["attention"] * (state not in ("ready", "spare") or health in ("warned", "faulty")),
        ]
        for name, (state, health) in standings.items()
    }
    names = sorted(
        in_order(groups), key=lambda name: (standings[name][1] != "faulty", "attention" not in groups[name])
    )
    return {name: groups[name] for name in names}, Counter(one for its in groups.values() for one in its)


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
