"""Borrows idle nodes for tests, and gives them back as soon as real work could use them."""

from collections.abc import Collection
from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.control.repair.round import new_repair, save
from gpupool.domain.health.outage import ROUTINE_TEST
from gpupool.domain.health.repair import Step, Trial
from gpupool.domain.health.rule import Action
from gpupool.domain.units import MINUTE_MS

_LOOK_EVERY_MS = 10 * MINUTE_MS
_PERCENT_AT_ONCE = 2


def is_wanted(pool: Pool, name: str) -> bool:
    """Some waiting work that it would suit has no room elsewhere."""
    state, space = pool.state, pool.state.nodes[name]
    index = state.indexes[space.gpu_type]
    return any(
        ask.evicts
        and ask.gpu_type in (None, space.gpu_type)
        and name not in ask.barred
        and 0 < ask.gpus <= len(space.whole.gpus)
        for ask in state.queue.lines
        if sum(state.nodes[one].admits(ask) and one != name for one in index.fullest_first(ask.gpus))
        < ask.nodes
    )


def partner_for(pool: Pool, name: str, excluded: Collection[str], doubted: Collection[str]) -> str | None:
    node = pool.nodes[name]
    alike = (
        one
        for one in pool.nodes.values()
        if (one.gpu_type, len(one.gpu_ids)) == (node.gpu_type, len(node.gpu_ids))
    )
    idle = (one.name for one in alike if one.name not in excluded and _is_idle(pool, one.name))
    best = min(idle, key=lambda one: (one in doubted, one), default=None)
    return None if best is None or is_wanted(pool, best) else best


class Routine:
    """A node is tested once it was idle at two looks in a row."""

    def __init__(self) -> None:
        self._due_ms = 0
        self._idle: set[str] = set()

    def choose(self, pool: Pool) -> None:
        site = pool.spec.health
        if pool.now_ms < self._due_ms or site.mode == "observe" or not site.tests.every_ms:
            return
        self._due_ms, earlier = pool.now_ms + _LOOK_EVERY_MS, self._idle
        last_ms = {
            name: max(one.tested_ms or 0, one.watched_ms)
            for name, one in pool.node_records.items()
            if one.boot_id
        }
        due = (name for name, at_ms in last_ms.items() if pool.now_ms - at_ms >= site.tests.every_ms)
        self._idle = {name for name in due if _is_idle(pool, name) and not pool.nodes[name].virtual}
        room = max(1, len(pool.nodes) * _PERCENT_AT_ONCE // 100) - sum(
            one.cause == ROUTINE_TEST for one in pool.repairs.values()
        )
        for name in sorted(self._idle & earlier, key=lambda name: (last_ms[name], name))[: max(0, room)]:
            if not is_wanted(pool, name):
                repair = new_repair(pool, ROUTINE_TEST, Step.DRAIN, Action.TEST, "when-idle")
                save(pool, name, replace(repair, trial=Trial("quick")))


def _is_idle(pool: Pool, name: str) -> bool:
    space, watch = pool.state.nodes.get(name), pool.watches.get(name)
    is_watched = watch is not None and watch.has_spoken and not (watch.is_silent or watch.conditions)
    return (
        space is not None and space.is_open and not space.tenants and name not in pool.repairs and is_watched
    )
