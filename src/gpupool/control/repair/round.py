"""One pass of the node loop: what it knows, and the changes that all of its steps make."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from gpupool.control.pool import Pool
from gpupool.control.repair.errands import Errands
from gpupool.domain.health.repair import Repair, Step
from gpupool.domain.health.rule import Action, Urgency
from gpupool.domain.node import Node, NodeState
from gpupool.engines.protocol import Engine, Observation
from gpupool.providers.protocol import Provider


@dataclass
class Round:
    pool: Pool
    observation: Observation
    engine: Engine
    errands: Errands
    find_provider: Callable[[], Provider | None]
    listening_since_ms: int
    due: list[int] = field(default_factory=list)

    @cached_property
    def seen(self) -> dict[str, Node]:
        """As the engine has them."""
        return {node.name: node for node in self.observation.nodes}

    @cached_property
    def managed_nodes(self) -> int:
        return sum(node.is_managed for node in self.observation.nodes)

    def has_come(self, at_ms: int) -> bool:
        """If it has not, the loop wakes when it does."""
        if at_ms > self.pool.now_ms:
            self.due.append(at_ms)
        return at_ms <= self.pool.now_ms

    def is_up(self, name: str) -> bool:
        return self.seen[name].state is NodeState.READY

    def is_anothers(self, name: str) -> bool:
        """Someone else has taken it out of service, or reboots it."""
        is_out = self.seen[name].state in (NodeState.DRAINING, NodeState.DOWN)
        return (
            is_out and name not in self.observation.lost_nodes
        ) or name in self.observation.rebooting_nodes


def new_repair(
    pool: Pool, cause: str, step: Step, remedy: Action, urgency: Urgency, earlier: Repair | None = None
) -> Repair:
    """A test of the one that it takes over from has yet to leave."""
    exam = replace(earlier.exam, is_called_off=True) if earlier and earlier.exam else None
    return Repair(pool.random_hex(6), cause, pool.now_ms, step, pool.now_ms, remedy, urgency, exam=exam)


def save(pool: Pool, name: str, repair: Repair | None) -> None:
    pool.save_node_record(replace(pool.record_of(name), repair=repair))


def amend(pool: Pool, name: str, **changes: Any) -> Repair:
    save(pool, name, repair := replace(pool.repairs[name], **changes))
    return repair


def enter(pool: Pool, name: str, step: Step, **changes: Any) -> Repair:
    """A step begins afresh, and calls off any test of the one before."""
    exam = pool.repairs[name].exam
    fresh: dict[str, object] = {"note": "", "is_asked": False, "tries": 0, "retry_ms": None}
    fresh["exam"] = exam and replace(exam, is_called_off=True)
    return amend(pool, name, step=step, step_ms=pool.now_ms, **fresh | changes)


def ask_a_person(pool: Pool, name: str, why: str, retry_ms: int | None = None) -> None:
    """It says so once, however often it tries again."""
    record = pool.record_of(name)
    if record.repair and record.repair.told != why:
        pool.announce("needs-person", name, why)
    enter(pool, name, Step.WAIT, note=why, told=why, retry_ms=retry_ms, boot_id=record.boot_id)
