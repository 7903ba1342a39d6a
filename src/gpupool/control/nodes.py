"""Takes in what the engine says of its nodes."""

from dataclasses import replace
from typing import Any

from gpupool.control import blocks
from gpupool.control.clusters import foreign
from gpupool.control.pool import Pool
from gpupool.control.repair import appearance
from gpupool.control.work import runs
from gpupool.domain.node import Node, NodeState
from gpupool.domain.run import StopCause
from gpupool.domain.units import count_of
from gpupool.engines.protocol import Observation
from gpupool.ledger.record.facts import Condition, NodeFact
from gpupool.policy.demand import BLOCK

_CONDITIONS: dict[NodeState, Condition] = {
    NodeState.READY: "up",
    NodeState.DRAINING: "up",
    NodeState.SPARE: "up",
    NodeState.UNKNOWN: "unknown",
    NodeState.TESTING: "down",
    NodeState.DOWN: "down",
    NodeState.REPLACING: "down",
}
_STANDING: dict[str, Any] = {
    "state": NodeState.READY,
    "reason": "",
    "is_managed": True,
    "is_spare": False,
    "is_kept": False,
    "stage": None,
    "cause": None,
}
"""The fields that are not of its hardware."""


def take_nodes(pool: Pool, observation: Observation) -> None:
    _note_blind_spell(pool, observation)
    reported = {node.name: node for node in observation.nodes}
    for name in [name for name in pool.nodes if name not in reported]:
        _retire(pool, pool.nodes[name], "it has left the pool")
    for node in reported.values():
        take_node(pool, node)


def take_node(pool: Pool, reported: Node) -> None:
    name = reported.name
    known, node = pool.nodes.get(name), appearance.shown(pool, reported)
    if known is node:
        return
    if known is not None and _hardware(known) != _hardware(node):
        if known.gpu_ids == node.gpu_ids and known.gpu_type == node.gpu_type and _has_runs(pool, name):
            # Other amounts of CPU or memory are no reason to stop work: they count once it has ended.
            node = replace(known, **{field: getattr(node, field) for field in _STANDING})
        elif not _retire(pool, known, "its hardware has changed"):
            return
    _update(pool, node)


def _note_blind_spell(pool: Pool, observation: Observation) -> None:
    """Time in which neither the control plane nor the engine watched is unknown, not free."""
    since_ms = observation.watching_since_ms
    if pool.observed_ms is None or since_ms <= pool.observed_ms:
        return
    blind_from_ms = min(max(pool.observed_ms, observation.watched_until_ms or 0), since_ms, pool.now_ms)
    for node in pool.nodes.values():
        pool.record(node.name, replace(_fact(node), condition="unknown"), blind_from_ms)
        pool.record(node.name, _fact(node), pool.now_ms)
    pool.save_observed(max(pool.now_ms, since_ms))


def _update(pool: Pool, node: Node) -> None:
    known = pool.nodes.get(node.name)
    if known == node:
        pool.nodes[node.name] = node
        return
    pool.save_node(node)
    pool.state.set_node(node)
    if known is None or _fact(known) != _fact(node):
        pool.record(node.name, _fact(node), pool.now_ms)
    if known is not None and replace(known, is_managed=node.is_managed, is_kept=node.is_kept) == node:
        return
    gpus = count_of(len(node.gpu_ids), "virtual GPU" if node.virtual else f"{node.gpu_type} GPU")
    pool.announce(
        "node", node.name, f"{node.state}, with {gpus}" + (f": {node.reason}" if node.reason else "")
    )
    if _CONDITIONS[node.state] == "down":
        _clear(pool, node)


def _clear(pool: Pool, node: Node) -> None:
    """Blocks and claims go back to the queue at once, and runs when they have stopped."""
    state = pool.state
    for tenant in sorted(state.nodes[node.name].tenants):
        if state.holdings[tenant].demand.ask.priority == BLOCK:
            state.enqueue(blocks.release(pool, tenant))
    for tenant in sorted(state.nodes[node.name].tenants):
        if run := pool.run_for(tenant):
            runs.begin_stop(pool, run, StopCause.NODE_FAULT, f"node {node.name} is {node.state}")
        elif tenant in pool.foreign:
            foreign.forget(pool, tenant)
        else:
            pool.delete_reservation(tenant)
            state.enqueue(state.remove(tenant, pool.now_ms))


def _retire(pool: Pool, node: Node, reason: str) -> bool:
    """True once the node is gone, which it can be only when its runs are."""
    if _has_runs(pool, node.name):
        _update(pool, replace(node, state=NodeState.DOWN, reason=reason, is_spare=False))
        return False
    _clear(pool, node)
    pool.state.remove_node(node.name)
    pool.delete_node(node.name)
    pool.appearances.pop(node.name, None)
    pool.record_end(node.name, NodeFact, pool.now_ms)
    pool.announce("node", node.name, reason)
    return True


def _has_runs(pool: Pool, name: str) -> bool:
    return any(placement.node == name for run in pool.runs.values() for placement in run.placements)


def _hardware(node: Node) -> Node:
    return replace(node, **_STANDING)


def _fact(node: Node) -> NodeFact:
    condition = "down" if node.cause else _CONDITIONS[node.state]
    return NodeFact(node.gpu_ids, node.gpu_type, condition, node.virtual, node.stage, node.cause)
