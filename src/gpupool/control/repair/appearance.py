"""What a node's record makes of it: its state in the pool, and the order that a cluster is given."""

from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.control.repair.holding import is_closed
from gpupool.domain.health.outage import NEW_NODE, ROUTINE_TEST, Stage
from gpupool.domain.health.repair import NodeRecord, Repair, Step
from gpupool.domain.node import Node, NodeState
from gpupool.engines.protocol import NodeOrder, OrderKind

_STEPS: dict[Step, tuple[NodeState, Stage, OrderKind, str]] = {
    Step.DRAIN: (NodeState.DRAINING, "drain", "drain", ""),
    Step.RESET: (NodeState.DOWN, "reset", "down", "its GPUs are being reset"),
    Step.REBOOT: (NodeState.DOWN, "reboot", "down", "it is being rebooted"),
    Step.REPLACE: (NodeState.REPLACING, "replace", "down", "it is being replaced"),
    Step.TEST: (NodeState.TESTING, "test", "keep", "it is being tested"),
    Step.PARTNER: (NodeState.TESTING, "test", "keep", ""),
    Step.WAIT: (NodeState.DOWN, "wait", "down", ""),
    Step.MAINTENANCE: (NodeState.DOWN, "wait", "drain", ""),
    Step.RETURN: (NodeState.TESTING, "test", "keep", "its test is ending"),
}


def shown(pool: Pool, reported: Node) -> Node:
    """The same object for as long as nothing has changed, so that a cycle can pass the node over."""
    name = reported.name
    if (record := pool.node_records.get(name)) is None or not record.sets_node_apart:
        return reported
    space = pool.state.nodes.get(name)
    grounds = reported, record, bool(space and space.tenants)
    if (last := pool.appearances.get(name)) is None or last[:3] != grounds:
        last = pool.appearances[name] = (*grounds, _under_record(*grounds))
    return last[3]


def _under_record(node: Node, record: NodeRecord, has_work: bool) -> Node:
    repair, node = record.repair, replace(node, is_kept=bool(record.kept_for))
    if repair is None:
        is_spare = record.is_spare and node.state is NodeState.READY
        return replace(node, state=NodeState.SPARE, is_spare=True) if is_spare else node
    if is_closed(repair) and node.state is NodeState.READY:
        reason = _reason(record, repair)
        return replace(node, state=NodeState.DRAINING, reason=reason, stage="wait", cause=repair.cause)
    if repair.step is Step.QUEUED:
        return replace(node, reason=node.reason or _reason(record, repair))
    if node.cause is not None:
        return _under_anothers_repair(node, record, repair)
    state, stage, _, _ = _STEPS[repair.step]
    if repair.step is Step.DRAIN and (repair.urgency == "now" or node.state is NodeState.DOWN):
        state = NodeState.DOWN
    # Work that slipped in as the node was borrowed, or that outlasted its drain, is not to be thrown out.
    if repair.step in (Step.PARTNER, Step.RETURN) and has_work:
        state = NodeState.DRAINING
    stage = "wait" if repair.step is Step.DRAIN and repair.note else stage
    return replace(node, state=state, reason=_reason(record, repair), stage=stage, cause=repair.cause)


def _under_anothers_repair(node: Node, record: NodeRecord, repair: Repair) -> Node:
    """The engine names a cause only for Soperator. An outage that began with a fault stays that fault's."""
    if repair.fault is None or repair.step is Step.RETURN:
        return node
    state = NodeState.DOWN if repair.urgency == "now" else node.state
    return replace(node, state=state, reason=f"{_cause(record, repair)}; {node.reason}", cause=repair.cause)


def orders(pool: Pool) -> list[NodeOrder]:
    found = []
    for name, record in pool.node_records.items():
        if (repair := record.repair) is not None and repair.step is not Step.QUEUED:
            found.append(NodeOrder(name, _kind(repair), _cause(record, repair), repair.crashed_since_ms))
        elif repair is not None and is_closed(repair):
            found.append(NodeOrder(name, "drain", _cause(record, repair)))
        elif record.is_spare:
            found.append(NodeOrder(name, "keep", "spare"))
        elif record.kept_for:
            found.append(NodeOrder(name, "keep", "a job is moved here after a fault"))
    return [order for order in found if order.node in pool.nodes]


def _kind(repair: Repair) -> OrderKind:
    if repair.step is Step.DRAIN and repair.urgency == "now":
        return "down"
    return "keep" if repair.cause in (ROUTINE_TEST, NEW_NODE) else _STEPS[repair.step][2]


def _cause(record: NodeRecord, repair: Repair) -> str:
    planned = {NEW_NODE: "it is new", ROUTINE_TEST: "a routine test"}
    return str(repair.fault or planned.get(repair.cause) or record.maintenance or "an admin asked for it")


def _reason(record: NodeRecord, repair: Repair) -> str:
    if repair.step is Step.PARTNER and repair.fault is None:
        return "it is lent to a test"
    doing = repair.note or (_STEPS[repair.step][3] if repair.step in _STEPS else "")
    return _cause(record, repair) + (doing and f"; {doing}")
