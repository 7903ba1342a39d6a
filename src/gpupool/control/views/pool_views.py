"""How the pool as a whole looks from outside."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gpupool.control.access.credentials import gateway_names
from gpupool.control.holders import Holder, by_gpu, guaranteed_gpus, holders
from gpupool.control.pool import Pool
from gpupool.control.repair.views import health_of
from gpupool.domain.node import Node, NodeState
from gpupool.domain.units import SECOND_MS, format_duration
from gpupool.domain.views.pool import (
    ClusterInfo,
    GatewayInfo,
    GpuInfo,
    GuaranteeInfo,
    NodeInfo,
    PoolStatus,
    TeamInfo,
)
from gpupool.engines.protocol import EngineInfo
from gpupool.policy.state import is_shared
from gpupool.version import VERSION

_CLOCK_BEHIND_S = 10


class Whereabouts(NamedTuple):
    pid: int
    url: str
    gateway_url: str
    gateway_pid: int | None
    further_gateways: Sequence[tuple[str, str]] = ()
    """The name and URL of each that is connected."""


def absent_gateways(pool: Pool, where: Whereabouts) -> list[str]:
    connected = {name for name, _ in where.further_gateways}
    return [name for name in gateway_names(pool) if name not in connected]


def node_infos(pool: Pool, names: Sequence[str] | None = None) -> list[NodeInfo]:
    """Of all nodes, unless some are named."""
    guaranteed: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for (name, index), guarantee in guaranteed_gpus(pool).items():
        guaranteed[name][index] = guarantee
    held = by_gpu(holders(pool, None if names is None else set(names)))
    infos = []
    for name in in_order(pool.nodes) if names is None else names:
        node = pool.nodes[name]
        devices = _devices(node, guaranteed[name], held[name])
        doubt = doubt_about(pool, node)
        state = node.state if doubt is None else NodeState.UNKNOWN
        health, health_reason = health_of(pool, name)
        unclaimed = sum(not (device.guarantee or device.workload_id) for device in devices)
        infos.append(
            NodeInfo(
                name=name,
                state=state,
                reason=doubt or node.reason,
                gpus=len(devices),
                gpus_free=unclaimed if _takes_work(node, doubt) else 0,
                gpu_type=node.gpu_type,
                virtual=node.virtual,
                cpus=node.millicpus / 1000,
                memory_mib=node.memory_mib,
                devices=devices,
                health=health,
                health_reason=health_reason,
            )
        )
    return infos


def _devices(node: Node, guaranteed: Mapping[int, str], held: Mapping[int, Holder]) -> list[GpuInfo]:
    return [
        GpuInfo(
            index=index,
            id=gpu_id,
            guarantee=guaranteed.get(index),
            workload_id=holder.workload_id if (holder := held.get(index)) else None,
            workload=holder.name if holder else None,
        )
        for index, gpu_id in enumerate(node.gpu_ids)
    ]


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (len(name), name))


def doubt_about(pool: Pool, node: Node) -> str | None:
    """Why its state is unknown."""
    if pool.engine_problem or not (node.state is NodeState.READY or node.is_spare):
        return pool.engine_problem
    if node.name in pool.silent_nodes:
        return "its agent has stopped speaking"
    watch = pool.watches.get(node.name)
    return "its health monitor has stopped speaking" if watch and watch.is_silent else None


def pool_status(pool: Pool, engine: EngineInfo, where: Whereabouts, warnings: list[str]) -> PoolStatus:
    gpus = _count_gpus(pool)
    running = sum(run.demand_id == run.workload_id for run in pool.runs.values())
    guarantees = list(guarantee_infos(pool))
    short = [
        f"guarantee {one.name} holds {one.held} of its {one.gpus} GPUs" + _why_short(pool, one.name)
        for one in guarantees
        if one.held < one.gpus
    ]
    notes = [f"node {node.name}: {node.reason}" for node in pool.nodes.values() if node.reason]
    absent = absent_gateways(pool, where)
    return PoolStatus(
        name=pool.spec.name,
        version=VERSION,
        database=pool.store.kind,
        pid=where.pid,
        url=where.url,
        gateway_url=where.gateway_url,
        gateway_pid=where.gateway_pid,
        engine=engine.name,
        isolation=engine.isolation,
        shared=engine.owner is None,
        virtual=pool.is_virtual,
        timezone=pool.spec.timezone,
        nodes=len(pool.nodes),
        gpus=gpus.total(),
        gpus_used=gpus["used"],
        gpus_standby=gpus["standby"],
        gpus_free=gpus["free"],
        gpus_unavailable=gpus["unavailable"],
        running_jobs=running,
        waiting_jobs=len(pool.workloads) - len(pool.endpoint_ids) - len(pool.array_ids) - running,
        endpoints=len(pool.endpoint_ids),
        guarantees=guarantees,
        teams=list(team_infos(pool)),
        warnings=[
            *filter(None, [pool.engine_problem or pool.submit_problem]),
            *_clock_warnings(pool),
            *warnings,
            *pool.engine_warnings,
            *short,
            *(f"gateway {name} is not connected. If it runs, it has old routes and keys" for name in absent),
            *notes[:10],
        ],
        cluster=_cluster_info(pool) if pool.is_on_cluster else None,
        further_gateways=[
            *(
                GatewayInfo(name=name, connected=True, url=url)
                for name, url in sorted(where.further_gateways)
            ),
            *(GatewayInfo(name=name, connected=False, url=None) for name in absent),
        ],
    )


def _clock_warnings(pool: Pool) -> list[str]:
    behind_s = (pool.now_ms - pool.clock()) // SECOND_MS
    if behind_s < _CLOCK_BEHIND_S:
        return []
    left = format_duration(behind_s * SECOND_MS)
    return [
        f"the clock has gone back. The record's time stands still for another {left}, "
        "and so do retries, scaling down and the timeouts of repairs"
    ]


def _count_gpus(pool: Pool) -> Counter[str]:
    held = by_gpu(holders(pool))
    standby = Counter(node for node, index in guaranteed_gpus(pool) if index not in held[node])
    gpus: Counter[str] = Counter()
    for name, node in pool.nodes.items():
        used = len(held[name].keys() & range(len(node.gpu_ids)))
        gpus["used"] += used
        gpus["standby"] += standby[name]
        rest = "free" if _takes_work(node, doubt_about(pool, node)) else "unavailable"
        gpus[rest] += len(node.gpu_ids) - used - standby[name]
    return gpus


def _takes_work(node: Node, doubt: str | None) -> bool:
    return doubt is None and (node.state is NodeState.READY or node.is_spare)


def _why_short(pool: Pool, guarantee: str) -> str:
    if pool.is_on_cluster and not pool.stewardship.manages:
        return ": the pool only watches this cluster"
    tickets = (one for one in pool.tickets.values() if one.is_block and one.guarantee == guarantee)
    reasons = [pool.waits[one.demand_id].reason for one in tickets if one.demand_id in pool.waits]
    why = pool.holder_problems.get(guarantee, ("", 0))[0] or next(iter(reasons), "")
    return why and f": {why}"


def _cluster_info(pool: Pool) -> ClusterInfo:
    running = sum(bool(one.job.placements) for one in pool.foreign.values())
    return ClusterInfo(
        mode=pool.spec.eviction.mode if pool.stewardship.manages else pool.stewardship.mode,
        partitions=list(pool.stewardship.partitions),
        running_jobs=running,
        waiting_jobs=len(pool.foreign) - running,
        recorded_until=pool.local_time(pool.history_ms or None),
    )


def guarantee_infos(pool: Pool) -> Iterator[GuaranteeInfo]:
    for name, guarantee in pool.spec.guarantees.items():
        blocks = pool.state.blocks[name].values()
        held = sum(len(block.whole.gpus) for block in blocks)
        in_use = held - sum(block.free_gpus for block in blocks)
        yield GuaranteeInfo(
            name=name, project=guarantee.project, gpus=guarantee.gpus, held=held, in_use=in_use
        )


def team_infos(pool: Pool) -> Iterator[TeamInfo]:
    state = pool.state
    borrowed: Counter[tuple[str, str]] = Counter()
    for holding in state.holdings.values():
        team = holding.demand.ask.team
        if holding.occupies and is_shared(holding):
            inside = holding.is_active and state.account(team, holding.gpu_type).is_inside(holding.demand)
            borrowed[team, holding.gpu_type] += 0 if inside else holding.demand.ask.total_gpus
    for team in pool.spec.teams:
        for gpu_type in state.indexes:
            account = state.account(team, gpu_type)
            yield TeamInfo(
                name=team,
                gpu_type=gpu_type,
                quota=account.quota,
                limit=account.limit,
                in_use=account.gpus_now,
                borrowed=borrowed[team, gpu_type],
            )
