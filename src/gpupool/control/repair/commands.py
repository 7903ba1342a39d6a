"""What an admin does to a node. No cap or hold applies."""

from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.control.repair import exams, soperator
from gpupool.control.repair.evacuation import URGENCIES
from gpupool.control.repair.round import amend, enter, new_repair, save
from gpupool.domain.errors import Conflict, NotFound, did_you_mean
from gpupool.domain.health.acceptance import Depth
from gpupool.domain.health.outage import MAINTENANCE
from gpupool.domain.health.repair import NODE_LOST, Step, Trial
from gpupool.domain.health.rule import Action, Urgency
from gpupool.domain.node import Node, NodeState


def find(pool: Pool, name: str) -> Node:
    if name not in pool.nodes:
        raise NotFound(f"no node is called '{name[:80]}'.{did_you_mean(name, pool.nodes)}")
    return pool.nodes[name]


def drain(pool: Pool, name: str, user: str, reason: str, when: Urgency) -> None:
    """It takes the node out of the loop's hands: no repair goes on."""
    _check_managed(pool, name)
    pool.save_node_record(
        replace(pool.record_of(name), maintenance=f"drained by {user}{reason and f': {reason}'}")
    )
    _take_out(pool, name, Action.NONE, when)
    pool.announce("repair", name, f"drained{reason and f': {reason}'}", user)


def resume(pool: Pool, name: str, user: str) -> None:
    """Untested, and in spite of whatever its monitor reports now."""
    node, record, watch = _check_managed(pool, name), pool.record_of(name), pool.watches.get(name)
    if record.repair is None:
        if node.state in (NodeState.DRAINING, NodeState.DOWN):
            raise Conflict(
                f"gpupool did not take {name} out of service, and undoes only its own drains. "
                f"It is {node.state}{node.reason and f': {node.reason}'}"
            )
        return
    standing = (one.rule for one in (watch.conditions if watch else ()))
    waived = tuple(sorted({*record.waived, *standing, NODE_LOST}))
    pool.save_node_record(replace(record, maintenance=None, news=None, waived=waived))
    if watch:
        watch.conditions, watch.waived_seen_ms = (), None
    enter(pool, name, Step.RETURN, note=f"resumed by {user}, untested")
    pool.announce("repair", name, "resumed", user)


def test(pool: Pool, name: str, user: str, depth: Depth, when: Urgency) -> None:
    _check_ours(pool, name)
    if exams.tester(pool) is None:
        raise Conflict("a shared pool needs a Unix user for its tests. Name one under `health.tests.run_as`")
    _take_out(pool, name, Action.TEST, when, depth)
    pool.announce("repair", name, f"a {depth} test was asked for", user)


def remedy(pool: Pool, name: str, user: str, action: Action, when: Urgency, why: str = "") -> None:
    _check_ours(pool, name)
    if action is Action.REPLACE and soperator.runs_cluster(pool):
        raise Conflict(f"the pool does not replace {name}: {soperator.how_to_hand_over(name, action)}")
    if (repair := pool.repairs.get(name)) is None or repair.step.value != action.value:
        _take_out(pool, name, action, when)
        pool.announce("repair", name, f"an admin asked to {action} it{why and f': {why}'}", user)


def proceed(pool: Pool, name: str, user: str) -> None:
    find(pool, name)
    repair = pool.repairs.get(name)
    if repair is None or (repair.fault is None and not repair.note):
        raise Conflict(f"{name} has no repair that is held back")
    retry_ms = pool.now_ms if repair.step is Step.WAIT or repair.retry_ms else None
    amend(pool, name, is_approved=True, is_held=False, told="", retry_ms=retry_ms)
    amend(pool, name, may_replace=repair.remedy is Action.REPLACE)
    pool.announce("repair", name, "its repair may go on", user)


def _take_out(pool: Pool, name: str, action: Action, when: Urgency, depth: Depth = "standard") -> None:
    """An outage that has a fault keeps it as its cause, and work leaves no later than it would have."""
    if (repair := pool.repairs.get(name)) is None:
        save(pool, name, repair := new_repair(pool, MAINTENANCE, Step.DRAIN, action, when))
    enter(
        pool,
        name,
        Step.DRAIN,
        cause=repair.cause if repair.fault else MAINTENANCE,
        remedy=action,
        urgency=min(when, repair.urgency, key=URGENCIES.index),
        boot_id=pool.record_of(name).boot_id,
        trial=Trial(depth),
        is_approved=True,
        may_replace=action is Action.REPLACE,
        untreated=None,
        is_held=False,
        awaits_test=False,
        treated_with=None,
        told="",
    )


def _check_ours(pool: Pool, name: str) -> None:
    node = _check_managed(pool, name)
    if soperator.has(pool, name):
        raise Conflict(
            f"the pool leaves {name} alone until Soperator gives it back. It is {node.state}: {node.reason}"
        )


def _check_managed(pool: Pool, name: str) -> Node:
    if not (node := find(pool, name)).is_managed:
        raise Conflict(f"the pool only watches {name}. `gpupool cluster manage` lets it act on a partition")
    return node
