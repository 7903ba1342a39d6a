"""How a node's health looks from outside."""

from dataclasses import fields

from gpupool.control.pool import Pool
from gpupool.control.repair import vigil
from gpupool.domain.health.repair import Fault, Repair, Step
from gpupool.domain.instants import to_datetime
from gpupool.domain.views.nodes import FaultInfo, NodeDetail, RemedyInfo, RepairInfo, StageInfo
from gpupool.domain.views.pool import NodeInfo
from gpupool.health.escalation import history_of


def health_of(pool: Pool, name: str) -> tuple[str, str]:
    repair, watch = pool.repairs.get(name), pool.watches.get(name)
    if repair and repair.fault and repair.step is not Step.RETURN:
        return "faulty", str(repair.fault)
    if watch is None or not watch.has_spoken:
        return "unknown", "no monitor has reported on it"
    if watch.is_silent or vigil.is_overdue(pool, watch):
        return "unknown", "its monitor is silent"
    if watch.conditions:
        return "warned", str(watch.conditions[0])
    if watch.blind:
        return "unknown", watch.blind[0]
    if notice := max(watch.notices.values(), key=lambda one: one.gravity, default=None):
        return "warned", str(notice)
    return "healthy", "only its kernel log is watched" if pool.nodes[name].virtual else ""


def node_detail(pool: Pool, info: NodeInfo) -> NodeDetail:
    record, watch = pool.record_of(info.name), pool.watches.get(info.name)
    findings = (
        {(one.rule, one.subject): one for one in (*watch.notices.values(), *watch.conditions)}
        if watch
        else {}
    )
    return NodeDetail(
        **{field.name: getattr(info, field.name) for field in fields(info)},
        hardware=list(record.hardware),
        booted_at=pool.local_time(record.booted_ms if record.boot_id else None),
        repair=_repair_info(pool, record.repair) if record.repair else None,
        findings=[_fault_info(pool, one) for one in findings.values()],
        tested_at=pool.local_time(record.tested_ms),
        tests=[StageInfo(name=one.name, result=one.result, detail=one.detail) for one in record.stages],
        remedies=[
            RemedyInfo(
                time=to_datetime(one.at_ms, pool.spec.zone), node=one.node, rule=one.rule, remedy=one.remedy
            )
            for one in history_of(record.identity, pool.treatments.values(), pool.now_ms)
        ],
    )


def _repair_info(pool: Pool, repair: Repair) -> RepairInfo:
    return RepairInfo(
        cause=repair.cause,
        step=repair.step,
        remedy=repair.remedy,
        note=repair.note,
        began_at=to_datetime(repair.began_ms, pool.spec.zone),
        fault=_fault_info(pool, repair.fault) if repair.fault else None,
    )


def _fault_info(pool: Pool, fault: Fault) -> FaultInfo:
    return FaultInfo(
        rule=fault.rule,
        action=fault.action,
        meaning=fault.meaning,
        subject=fault.subject,
        evidence=list(fault.evidence),
        seen_at=to_datetime(fault.at_ms, pool.spec.zone),
    )
