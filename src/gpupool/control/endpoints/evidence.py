"""What has been seen of one endpoint's replicas over time. After a restart, every wait begins anew."""

from gpupool.control.endpoints.replicas import Replica, replicas_of
from gpupool.control.pool import Pool
from gpupool.domain.units import MINUTE_MS
from gpupool.domain.workload import Workload

LONGEST_FAILING_MS = MINUTE_MS
# While there is traffic, a replica that has answered nothing yet waits this many times `settle_time`.
_SETTLE_TIMES_WITHOUT_AN_ANSWER = 4

_Life = tuple[str, int]
"""A run's id and its crashes, so that a crash between two looks starts the time again too."""


class Evidence:
    def __init__(self) -> None:
        self.unserved_since_ms: int | None = None
        """No replica has been ready since then."""
        self.due_ms: list[int] = []
        """When the passing of time changes what `replicas` says."""
        self._ready_since_ms: dict[_Life, int] = {}
        self._doubted_since_ms: dict[_Life, int] = {}
        self._had_load = False
        self._busy_until_ms = 0

    def note_load(self, load: int | None, now_ms: int) -> None:
        if load or self._had_load:
            self._busy_until_ms = now_ms
        self._had_load = bool(load)

    def replicas(self, pool: Pool, endpoint: Workload) -> list[Replica]:
        """With `is_settled` and `is_spent`. One that gateways set aside does not count as ready."""
        health, now_ms = pool.replica_health, pool.now_ms
        replicas, ready_ms, doubted_ms, self.due_ms = [], {}, {}, []
        for replica in replicas_of(pool, endpoint):
            if replica.run is None or not replica.is_ready:
                replicas.append(replica)
                continue
            run_id = replica.run.id
            life = run_id, pool.reports[run_id].tasks[0].crashes
            is_unproven = endpoint.is_on_trial and not replica.is_outgoing and run_id not in health.answering
            if run_id in health.failing or (is_unproven and run_id in health.suspected):
                doubted_ms[life] = self._doubted_since_ms.get(life, now_ms)
                self.due_ms.append(doubted_ms[life] + LONGEST_FAILING_MS)
                is_ready = run_id not in health.failing
                replicas.append(replica._replace(is_ready=is_ready, is_spent=self.due_ms[-1] <= now_ms))
            else:
                ready_ms[life] = self._ready_since_ms.get(life, now_ms)
                self.due_ms.append(self._settled_ms(endpoint, ready_ms[life], is_unproven))
                replicas.append(replica._replace(is_settled=self.due_ms[-1] <= now_ms))
        self._ready_since_ms, self._doubted_since_ms = ready_ms, doubted_ms
        if any(replica.is_ready for replica in replicas):
            self.unserved_since_ms = None
            return replicas
        self.unserved_since_ms = (self.unserved_since_ms or now_ms) if replicas else None
        return [replica._replace(is_spent=False) for replica in replicas]

    def _settled_ms(self, endpoint: Workload, ready_ms: int, is_unproven: bool) -> int:
        settle_ms = endpoint.serving.settle_time_ms
        patience_ms = _SETTLE_TIMES_WITHOUT_AN_ANSWER * settle_ms if is_unproven else 0
        return max(ready_ms + settle_ms, min(ready_ms, self._busy_until_ms) + patience_ms)
