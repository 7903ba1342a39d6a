"""Keeps each endpoint's replicas as many, and as new, as they should be."""

from collections.abc import Mapping

from gpupool.control.endpoints import making_way, slots, trial
from gpupool.control.endpoints.replicas import Replica, replicas_of
from gpupool.control.pool import Pool
from gpupool.domain.units import MINUTE_MS, count_of
from gpupool.domain.workload import Workload
from gpupool.policy.autoscaler import Autoscaler
from gpupool.policy.schedules import floor_at

LONGEST_FAILING_MS = MINUTE_MS


class ReplicaKeeper:
    def __init__(self) -> None:
        self._minders: dict[str, _Minder] = {}

    def keep(self, pool: Pool, loads: Mapping[str, int] | None) -> int | None:
        """Before a decision. Returns when time alone calls for another look."""
        live = [pool.workloads[one] for one in pool.endpoint_ids if pool.workloads[one].stopped_by is None]
        self._minders = {one.id: self._minders.get(one.id) or _Minder(one) for one in live}
        due: list[int | None] = []
        for endpoint in live:
            load = None if loads is None else loads.get(endpoint.id, 0)
            due += self._minders[endpoint.id].keep(pool, endpoint, load)
        return min((at_ms for at_ms in due if at_ms is not None and at_ms > pool.now_ms), default=None)

    def note_verdicts(self, pool: Pool) -> int | None:
        """After a decision. Returns when an update that found no room is to make its own."""
        due = (minder.note_verdicts(pool, pool.workloads[one]) for one, minder in self._minders.items())
        return min((at_ms for at_ms in due if at_ms is not None and at_ms > pool.now_ms), default=None)


class _Minder:
    """What is known of one endpoint and not saved. A restart of the control plane only makes it wait anew."""

    def __init__(self, endpoint: Workload) -> None:
        self._wanted = len(endpoint.slots)
        self._autoscaler = Autoscaler(self._wanted)
        self._ready_since_ms: dict[tuple[str, int], int] = {}
        self._failing_since_ms: dict[tuple[str, int], int] = {}
        self._make_way_ms: int | None = None

    def keep(self, pool: Pool, endpoint: Workload, load: int | None) -> list[int | None]:
        endpoint = trial.judge(pool, endpoint, self._replicas(pool, endpoint))
        due = self._scale(pool, endpoint, load)
        endpoint = slots.choose_mover(pool, endpoint, self._wanted)
        endpoint = slots.reconcile(pool, endpoint, self._replicas(pool, endpoint), self._wanted)
        replicas = self._replicas(pool, endpoint)
        if self._make_way_ms is not None and self._make_way_ms <= pool.now_ms:
            endpoint = making_way.make_way(pool, endpoint, replicas)
        endpoint = trial.pass_if_proven(pool, endpoint, self._replicas(pool, endpoint))
        if endpoint.is_on_trial or any(one.is_outgoing for one in replicas):
            due += (at_ms + endpoint.serving.settle_time_ms for at_ms in self._ready_since_ms.values())
        due += (at_ms + LONGEST_FAILING_MS for at_ms in self._failing_since_ms.values())
        return [*due, *trial.deadlines_ms(endpoint, replicas)]

    def note_verdicts(self, pool: Pool, endpoint: Workload) -> int | None:
        if not making_way.is_blocked(pool, endpoint):
            self._make_way_ms = None
        elif self._make_way_ms is None:
            self._make_way_ms = pool.now_ms + making_way.patience_ms(pool)
        return self._make_way_ms

    def _scale(self, pool: Pool, endpoint: Workload, load: int | None) -> list[int | None]:
        spec, before = endpoint.serving, self._wanted
        floor = floor_at(spec, pool.spec.zone, pool.now_ms)
        needed = self._autoscaler.wanted(spec, load, pool.now_ms)
        self._wanted = max(needed, floor.replicas)
        is_scheduled = floor.replicas > needed
        if self._wanted != before and (endpoint.attempts or load or is_scheduled):
            why = "" if load is None else f", with {count_of(load, 'request')} open"
            why = f", by schedule {floor.schedule}" if is_scheduled else why
            pool.announce("scaled", endpoint, f"from {before} to {count_of(self._wanted, 'replica')}{why}")
        return [self._autoscaler.next_change_ms(spec), floor.until_ms]

    def _replicas(self, pool: Pool, endpoint: Workload) -> list[Replica]:
        replicas, ready_ms, failing_ms, now_ms = [], {}, {}, pool.now_ms
        for replica in replicas_of(pool, endpoint):
            if replica.run is None or not replica.is_ready:
                replicas.append(replica)
                continue
            # A crash between two looks starts the time again too.
            life = replica.run.id, pool.reports[replica.run.id].tasks[0].crashes
            if replica.run.id in pool.failing_runs:
                failing_ms[life] = self._failing_since_ms.get(life, now_ms)
                is_spent = failing_ms[life] + LONGEST_FAILING_MS <= now_ms
                replicas.append(replica._replace(is_ready=False, is_spent=is_spent))
            else:
                ready_ms[life] = self._ready_since_ms.get(life, now_ms)
                is_settled = ready_ms[life] + endpoint.serving.settle_time_ms <= now_ms
                replicas.append(replica._replace(is_settled=is_settled))
        self._ready_since_ms, self._failing_since_ms = ready_ms, failing_ms
        if any(replica.is_ready for replica in replicas):
            return replicas
        return [replica._replace(is_spent=False) for replica in replicas]
