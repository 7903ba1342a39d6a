"""Keeps each endpoint's replicas as many, and as new, as they should be."""

from collections.abc import Mapping
from dataclasses import replace

from gpupool.control.demands import is_spare
from gpupool.control.endpoints import making_way, slots, spare_replicas, trial
from gpupool.control.endpoints.evidence import Evidence
from gpupool.control.pool import Pool
from gpupool.domain.units import count_of
from gpupool.domain.wire.traffic import low_load_id
from gpupool.domain.workload import Workload
from gpupool.policy.autoscaler import Autoscaler
from gpupool.policy.schedules import floor_at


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
            low_load = 0 if loads is None else loads.get(low_load_id(endpoint.id), 0)
            due += self._minders[endpoint.id].keep(pool, endpoint, load, low_load)
        return min((at_ms for at_ms in due if at_ms is not None and at_ms > pool.now_ms), default=None)

    def note_verdicts(self, pool: Pool) -> int | None:
        """After a decision. Returns when an update that found no room is to make its own."""
        due = (minder.note_verdicts(pool, pool.workloads[one]) for one, minder in self._minders.items())
        return min((at_ms for at_ms in due if at_ms is not None and at_ms > pool.now_ms), default=None)


class _Minder:
    def __init__(self, endpoint: Workload) -> None:
        self._autoscaler = Autoscaler(_last_wanted(endpoint))
        self._with_low = Autoscaler(_last_wanted(endpoint) + len(endpoint.spare_slots))
        """For all of the load. What it wants beyond the other is spare."""
        self._evidence = Evidence()
        self._make_way_ms: int | None = None

    def keep(self, pool: Pool, endpoint: Workload, load: int | None, low_load: int) -> list[int | None]:
        evidence, new_from_slot = self._evidence, endpoint.next_slot
        whole_load = None if load is None else load + low_load
        evidence.note_load(whole_load, pool.now_ms)
        replicas = evidence.replicas(pool, endpoint)
        endpoint = trial.judge(pool, endpoint, replicas, evidence.unserved_since_ms)
        wanted, due = self._scale(pool, endpoint, load)
        spare = max(0, self._with_low.wanted(endpoint.serving, whole_load, pool.now_ms) - wanted)
        due.append(self._with_low.next_change_ms(endpoint.serving))
        if endpoint.spare_slots:
            endpoint = spare_replicas.give_way(pool, endpoint, evidence.replicas(pool, endpoint), wanted)
        endpoint = slots.choose_mover(pool, replace(endpoint, wanted_replicas=wanted), wanted)
        endpoint = slots.reconcile(pool, endpoint, evidence.replicas(pool, endpoint), wanted)
        if self._make_way_ms is not None and self._make_way_ms <= pool.now_ms:
            endpoint = making_way.make_way(pool, endpoint, evidence.replicas(pool, endpoint))
        endpoint = slots.reenter_guarantee(pool, endpoint, wanted)
        if spare or endpoint.spare_slots:
            before, endpoint = endpoint, spare_replicas.resize(pool, endpoint, spare, new_from_slot)
            _announce_spares(pool, before, endpoint, low_load)
        replicas = evidence.replicas(pool, endpoint)
        endpoint = trial.pass_if_proven(pool, endpoint, replicas)
        return [*due, *evidence.due_ms, *trial.deadlines_ms(endpoint, replicas, evidence.unserved_since_ms)]

    def note_verdicts(self, pool: Pool, endpoint: Workload) -> int | None:
        if not making_way.is_blocked(pool, endpoint):
            self._make_way_ms = None
        elif self._make_way_ms is None:
            self._make_way_ms = pool.now_ms + making_way.patience_ms(pool)
        return self._make_way_ms

    def _scale(self, pool: Pool, endpoint: Workload, load: int | None) -> tuple[int, list[int | None]]:
        spec, before = endpoint.serving, _last_wanted(endpoint)
        floor = floor_at(spec, pool.spec.zone, pool.now_ms)
        needed = self._autoscaler.wanted(spec, load, pool.now_ms)
        # A trial that has begun is seen through, or sparse traffic would meet a broken version for ever.
        runs = (run for run in pool.runs_of(endpoint.id) if run.stop_cause is None)
        runs = (run for run in runs if not is_spare(endpoint, run.demand_id))
        is_being_tried = endpoint.is_on_trial and any(run.revision == endpoint.revision for run in runs)
        wanted = max(needed, floor.replicas, 1 if is_being_tried else 0)
        is_scheduled = floor.schedule is not None and floor.replicas > needed
        if wanted != before and (endpoint.attempts or load or is_scheduled):
            why = "" if load is None else f", with {count_of(load, 'request')} open"
            why = f", by schedule {floor.schedule}" if is_scheduled else why
            pool.announce("scaled", endpoint, f"from {before} to {count_of(wanted, 'replica')}{why}")
        return wanted, [self._autoscaler.next_change_ms(spec), floor.until_ms]


def _announce_spares(pool: Pool, before: Workload, after: Workload, low_load: int) -> None:
    if len(before.spare_slots) != len(after.spare_slots):
        change = f"from {len(before.spare_slots)} to {count_of(len(after.spare_slots), 'spare replica')}"
        pool.announce("scaled", after, f"{change}, with {count_of(low_load, 'low-priority request')} open")


def _last_wanted(endpoint: Workload) -> int:
    return len(endpoint.slots) if endpoint.wanted_replicas is None else endpoint.wanted_replicas
