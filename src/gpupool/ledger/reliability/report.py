"""Draws up the report of reliability of one or more fleets."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, median
from zoneinfo import ZoneInfo

from gpupool.domain.instants import to_datetime
from gpupool.domain.units import HOUR_MS, SECOND_MS, count_of
from gpupool.domain.views.reliability import MOST_JOBS, MOST_NODES, NodeReliability, ReliabilityReport
from gpupool.ledger.periods import joined, length_ms
from gpupool.ledger.record.outages import TELLING_FAULTS, Outage
from gpupool.ledger.reliability.causes import Losses
from gpupool.ledger.reliability.checkpoints import checkpoint_advice
from gpupool.ledger.reliability.fleet import FleetHistory
from gpupool.ledger.reliability.goodput import lost_gpu_hours, overall_goodput
from gpupool.ledger.reliability.question import ReliabilityQuestion
from gpupool.ledger.reliability.repairs import repair_hours, repair_stages


def assess(
    fleets: Sequence[FleetHistory], question: ReliabilityQuestion, zone: ZoneInfo, has_dates: bool = True
) -> ReliabilityReport:
    faults = [(fleet, one) for fleet in fleets for one in fleet.faults()]
    begun = [one for fleet, one in faults if fleet.has_begun(one)]
    repairs, losses = repair_hours(begun), Losses(fleets)
    watched_ms = length_ms(joined(one for fleet in fleets for one in fleet.watched))
    node_ms, gpu_ms = _total(one.node_ms for one in fleets), _total(one.gpu_ms for one in fleets)
    down_ms = sum(fleet.down_ms(one) for fleet, one in faults)
    jobs = [job for fleet in fleets for job in fleet.jobs]
    jobs.sort(key=lambda one: (-lost_gpu_hours(one), -one.gpu_hours, one.workload, one.project))
    periods = [one.period for one in fleets if one.period.start_ms < one.period.end_ms or one.faults()]
    is_dated = has_dates and periods
    advice = []
    if begun and node_ms and gpu_ms:
        advice = checkpoint_advice(node_ms / len(begun), gpu_ms / node_ms, gpu_ms / watched_ms, question)
    return ReliabilityReport(
        faults=len(begun) if watched_ms or begun else None,
        mtbf_hours=_ratio(watched_ms, len(begun) * HOUR_MS),
        mtbf_node_hours=_ratio(node_ms, len(begun) * HOUR_MS),
        mtbf_gpu_hours=_ratio(gpu_ms, len(begun) * HOUR_MS),
        mttr_hours=fmean(repairs) if repairs else None,
        median_repair_hours=median(repairs) if repairs else None,
        repairs=len(repairs),
        availability=1 - down_ms / node_ms if node_ms else None,
        open_at_start=len(faults) - len(begun),
        open_at_end=sum(fleet.is_open_at_end(one) for fleet, one in faults),
        start=to_datetime(min(one.start_ms for one in periods), zone) if is_dated else None,
        end=to_datetime(max(one.end_ms for one in periods), zone) if is_dated else None,
        timezone=zone.key,
        watched_hours=watched_ms / HOUR_MS,
        nodes=_ratio(node_ms, watched_ms),
        gpus=_ratio(gpu_ms, watched_ms),
        down_node_hours=down_ms / HOUR_MS if watched_ms else None,
        stages=repair_stages(begun),
        lost=losses.total(is_planned=False) if watched_ms else None,
        planned=losses.total(is_planned=True) if any(one.pool and one.watched for one in fleets) else None,
        causes=losses.by_cause(),
        worst_nodes=sorted(
            (node for fleet in fleets for node in _nodes(fleet)),
            key=lambda one: (-one.faults, -one.down_hours, one.node),
        )[:MOST_NODES],
        goodput=overall_goodput(jobs, sum(fleet.unlisted_job_hours for fleet in fleets)),
        jobs=jobs[:MOST_JOBS],
        checkpoint_seconds=question.checkpoint_ms / SECOND_MS,
        restart_seconds=question.restart_ms / SECOND_MS,
        checkpoints=advice,
        pools=[one.pool for one in fleets if one.pool],
        virtual=any(one.is_virtual for one in fleets),
        warnings=[
            *_warnings_of(fleets),
            *_warnings_about(begun, watched_ms),
            *_price_warnings(fleets, losses),
        ],
    )


def _total(amounts: Iterable[int | None]) -> int | None:
    total = 0
    for amount in amounts:
        if amount is None:
            return None
        total += amount
    return total


def _ratio(amount: int | None, per: int) -> float | None:
    return amount / per if amount and per else None


def _nodes(fleet: FleetHistory) -> Iterator[NodeReliability]:
    by_node: defaultdict[str, list[Outage]] = defaultdict(list)
    for fault in fleet.faults():
        by_node[fault.node].append(fault)
    for node, faults in by_node.items():
        causes = Counter(one.cause for one in faults if one.cause).most_common(1)
        yield NodeReliability(
            pool=fleet.pool,
            node=node,
            faults=sum(map(fleet.has_begun, faults)),
            down_hours=sum(map(fleet.down_ms, faults)) / HOUR_MS,
            commonest_cause=causes[0][0] if causes else None,
            is_down_at_end=any(map(fleet.is_open_at_end, faults)),
        )


def _warnings_of(fleets: Sequence[FleetHistory]) -> Iterator[str]:
    listed = {one.node for fleet in fleets if not fleet.pool for one in fleet.faults()}
    for fleet in fleets:
        own = list(fleet.warnings)
        faults = fleet.faults() if fleet.pool else []
        if unexplained := sum(fleet.has_begun(one) and not one.cause for one in faults):
            own.append(
                f"{count_of(unexplained, 'outage')} that the pool did not order counted among the faults, "
                "though an administrator's maintenance looks the same"
            )
        if both := listed.intersection(one.node for one in faults):
            own.append(
                f"the files of faults also name {count_of(len(both), 'node')} of this pool. They are taken "
                "to be of another fleet, so a fault that both have counts twice"
            )
        yield from (f"{fleet.pool}: {one}" if fleet.pool and len(fleets) > 1 else one for one in own)


def _warnings_about(begun: Sequence[Outage], watched_ms: int) -> Iterator[str]:
    if not watched_ms:
        yield "no part of the period is on record"
    elif 0 < len(begun) < TELLING_FAULTS:
        yield f"MTBF, MTTR and checkpoint intervals rest on only {count_of(len(begun), 'fault')}"


def _price_warnings(fleets: Sequence[FleetHistory], losses: Losses) -> Iterator[str]:
    if losses.prices == {None}:
        fix = "" if all(one.pool for one in fleets) else ". Give --price, or a pool's file with -f"
        yield f"cost is unknown: no commitment with a price covers these GPUs{fix}"
    elif None in losses.prices:
        yield "cost leaves out hours that no commitment with a price covers"
