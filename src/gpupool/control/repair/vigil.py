"""Listens for monitors that fall silent. Silence alone is no fault: the node must also stop answering."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.control.repair.watch import Watch
from gpupool.domain.health.repair import NODE_LOST, Step
from gpupool.domain.units import SECOND_MS, format_duration

LOOK_EVERY_MS = SECOND_MS
_HEARTBEATS_A_SECOND = 200
_UNKNOWN_AFTER_BEATS = 7
_FAILED_PROBES = 3
_MOST_PROBES_AT_ONCE = 32
_LONGEST_GAP_MS = 10 * SECOND_MS
_EXPECTED_SILENCE = (Step.REBOOT, Step.REPLACE, Step.WAIT, Step.MAINTENANCE)


def heartbeat_ms(pool: Pool) -> int:
    """Three go missing before a node can count as lost."""
    return max(pool.spec.health.lost_after_ms // 3, len(pool.nodes) * SECOND_MS // _HEARTBEATS_A_SECOND)


def is_lost(pool: Pool, watch: Watch) -> bool:
    return watch.failed_probes >= _FAILED_PROBES and is_overdue(pool, watch)


def is_overdue(pool: Pool, watch: Watch) -> bool:
    return pool.now_ms >= overdue_at_ms(pool, watch)


def overdue_at_ms(pool: Pool, watch: Watch) -> int:
    return watch.heard_ms + 3 * heartbeat_ms(pool)


class Vigil:
    def __init__(self, pool: Pool, answers: Callable[[str], bool] | None, wake: Callable[[], None]) -> None:
        """`answers` is None where the nodes are this machine."""
        self._pool = pool
        self._answers = answers
        self._wake = wake
        self._looked_ms: int | None = None
        self._tried: dict[str, int] = {}

    def look(self) -> list[str]:
        pool = self._pool
        with pool.changing():
            self._forgive_own_absence()
            suspects = self._suspects()
        if not (self._answers and suspects):
            return []
        with ThreadPoolExecutor(_MOST_PROBES_AT_ONCE, "node-probe") as probes:
            answered = dict(zip(suspects, probes.map(self._answers, suspects), strict=True))
        with pool.changing():
            self._looked_ms = pool.now_ms
            lost = [name for name, one in answered.items() if self._take(name, suspects[name], one)]
        if lost:
            self._wake()
        return []

    def _forgive_own_absence(self) -> None:
        """Nobody could be heard while the control plane itself stood still."""
        pool, looked_ms = self._pool, self._looked_ms
        self._looked_ms = pool.now_ms
        if looked_ms is not None and pool.now_ms - looked_ms > _LONGEST_GAP_MS:
            for watch in pool.watches.values():
                watch.heard_ms = min(pool.now_ms, watch.heard_ms + pool.now_ms - looked_ms)

    def _suspects(self) -> dict[str, int]:
        """Those to probe, each with when it was last heard."""
        pool, beat_ms, suspects = self._pool, heartbeat_ms(self._pool), {}
        for name, record in pool.node_records.items():
            if not record.boot_id:
                continue
            watch = pool.watches.get(name) or pool.watches.setdefault(name, Watch(pool.now_ms))
            silent_ms = pool.now_ms - watch.heard_ms
            if silent_ms < 2 * beat_ms:
                is_due = not record.was_reachable and self._tried.get(name, 0) <= pool.now_ms
                if is_due and watch.has_spoken and self._answers:
                    suspects[name], self._tried[name] = watch.heard_ms, pool.now_ms + 60 * beat_ms
                continue
            if record.excused_until_ms > pool.now_ms:
                continue
            is_expected = record.repair is not None and record.repair.step in _EXPECTED_SILENCE
            is_expected |= name in (pool.soperators_nodes or ())
            if silent_ms >= _UNKNOWN_AFTER_BEATS * beat_ms and not watch.is_silent and not is_expected:
                watch.is_silent = True
                why = f"its monitor has been silent for {format_duration(_UNKNOWN_AFTER_BEATS * beat_ms)}"
                pool.announce("unknown", name, f"its health is unknown: {why}")
            if record.was_reachable and not is_expected and self._tried.get(name, 0) <= pool.now_ms:
                # A silence that has lasted is watched less closely.
                is_old = watch.is_silent and not 0 < watch.failed_probes < _FAILED_PROBES
                suspects[name], self._tried[name] = watch.heard_ms, pool.now_ms + beat_ms * is_old
        return suspects

    def _take(self, name: str, heard_ms: int, has_answered: bool) -> bool:
        pool = self._pool
        if (watch := pool.watches.get(name)) is None or name not in pool.node_records:
            return False
        if has_answered and not pool.node_records[name].was_reachable:
            pool.save_node_record(replace(pool.node_records[name], was_reachable=True))
            del self._tried[name]
        counts = not has_answered and watch.heard_ms == heard_ms and pool.node_records[name].was_reachable
        watch.failed_probes = watch.failed_probes + 1 if counts else 0
        fault = pool.repairs[name].fault if name in pool.repairs else None
        return is_lost(pool, watch) and (fault is None or fault.rule != NODE_LOST)
