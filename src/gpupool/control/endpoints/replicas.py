"""An endpoint's replicas, as they stand."""

from typing import NamedTuple

from gpupool.control.pool import Pool
from gpupool.domain.run import Run
from gpupool.domain.workload import Workload


class Replica(NamedTuple):
    slot: int
    run: Run | None
    is_ready: bool
    is_guaranteed: bool
    is_outgoing: bool
    """It runs an old spec, or is moving into the guarantee. It stays until its successor has settled."""
    is_settled: bool = False
    """It has served for long enough to be trusted. Only `Evidence` knows."""
    is_spent: bool = False
    """Gateways have doubted it for so long that another is to take its place. Likewise."""
    is_spare: bool = False
    """Only requests of low priority call for it."""

    @property
    def is_placed(self) -> bool:
        return self.run is not None and self.run.stop_cause is None


def replicas_of(pool: Pool, endpoint: Workload) -> list[Replica]:
    """A spare one counts only while it has GPUs, since the endpoint lacks nothing without it."""
    replicas = []
    for slot in endpoint.slots:
        run = pool.run_for(endpoint.demand_id(slot))
        is_spare = slot in endpoint.spare_slots
        if run is None or run.stop_cause is not None:
            if not is_spare:
                replicas.append(Replica(slot, run, False, False, slot == endpoint.moving_slot))
            continue
        report = pool.reports.get(run.id)
        is_guaranteed = pool.state.holdings[run.demand_id].block is not None
        is_outgoing = run.revision != endpoint.revision or slot == endpoint.moving_slot
        is_ready = bool(report and report.tasks[0].ready)
        replicas.append(Replica(slot, run, is_ready, is_guaranteed, is_outgoing, is_spare=is_spare))
    return replicas


def firm(replicas: list[Replica]) -> list[Replica]:
    """Those that production, the minimum or a schedule calls for."""
    return [one for one in replicas if not one.is_spare]


def firm_slots(endpoint: Workload) -> list[int]:
    return [slot for slot in endpoint.slots if slot not in endpoint.spare_slots]


def firm_demand_ids(endpoint: Workload) -> list[str]:
    return [endpoint.demand_id(slot) for slot in firm_slots(endpoint)]


def of_other_versions(endpoint: Workload, replicas: list[Replica]) -> list[Replica]:
    return [one for one in replicas if one.run and one.is_placed and one.run.revision != endpoint.revision]


def worth_keeping(replica: Replica) -> tuple[bool, bool, bool, bool, int]:
    return replica.is_ready, replica.is_placed, replica.is_guaranteed, replica.is_settled, -replica.slot
