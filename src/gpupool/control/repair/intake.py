"""Takes in a monitor's report. It saves what is new, and leaves all decisions to the loop."""

from dataclasses import replace

from gpupool.control.pool import Pool
from gpupool.control.repair.judging import judge
from gpupool.control.repair.vigil import is_overdue
from gpupool.control.repair.watch import Watch
from gpupool.domain.health.repair import NODE_LOST, Fault, NodeRecord, Step
from gpupool.domain.health.report import HealthReport
from gpupool.domain.health.rule import Action
from gpupool.domain.printable import printable
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS

_NOTICE_STANDS_MS = HOUR_MS
_WAIVER_OUTLASTS_MS = 15 * MINUTE_MS
_BLINDNESS_TOLD_EVERY_MS = 10 * MINUTE_MS
_MOST_NOTICES = 20
_MOST_SWAPS_A_DAY = 4
_OF_A_GPU = ("xid-", "driver-wants-")


def take_report(pool: Pool, name: str, report: HealthReport) -> bool:
    """True if the loop has something to look at."""
    watch = pool.watches.setdefault(name, Watch(pool.now_ms))
    # After a start every node speaks for the first time, which only a repair waits for.
    has_spoken = watch.has_spoken or name not in pool.repairs
    before = watch.conditions, watch.blind, has_spoken, watch.is_silent, watch.failed_probes
    earlier = pool.record_of(name)
    record = _with_hardware(pool, _with_boot(pool, earlier, report), watch, report)
    _note_sight(pool, name, watch, report)
    is_booting = report.uptime_ms < pool.spec.health.boot_grace_ms
    events = [one for one in report.events if one.sequence > record.sequence]
    record = replace(record, sequence=max([record.sequence, *(one.sequence for one in events)]))
    if report.is_shutting_down:
        pool.save_node_record(
            replace(record, excused_until_ms=pool.now_ms + pool.spec.health.reboot_timeout_ms)
        )
        return False

    # Switches and ports complain while they come up. A GPU's own error is one at any time.
    grace_ms = pool.spec.health.boot_grace_ms
    events = [
        one for one in events if report.uptime_ms - one.age_ms >= grace_ms or one.rule.startswith(_OF_A_GPU)
    ]
    happened, standing = judge(pool, events), judge(pool, report.conditions, are_conditions=True)
    record = _with_waivers(pool, record, watch, standing.faults, bool(report.blind))
    known = {(one.rule, one.subject, one.gravity): one for one in watch.conditions}
    believed = (one for one in standing.faults if one.rule not in record.waived)
    watch.conditions = tuple(known.get((one.rule, one.subject, one.gravity), one) for one in believed)
    faults = [*happened.faults, *(() if is_booting else watch.conditions)]
    notices = [*happened.notices, *(() if is_booting else standing.notices)]
    if pool.spec.health.mode == "observe" or not pool.nodes[name].is_managed:
        faults, notices = [], faults + notices
    _announce(pool, name, watch, notices)
    news = [one for one in faults if _is_news(record, one)]
    record = replace(record, news=max([*filter(None, [record.news]), *news], key=_gravity, default=None))
    pool.save_node_record(record)
    return record != earlier or before != (watch.conditions, watch.blind, True, False, 0)


def _gravity(fault: Fault) -> tuple[int, bool]:
    return fault.gravity


def _with_boot(pool: Pool, record: NodeRecord, report: HealthReport) -> NodeRecord:
    if report.boot_id == record.boot_id:
        return record
    outlasts = record.news if record.news and record.news.action is Action.REPLACE else None
    booted_ms = pool.now_ms - min(report.uptime_ms, pool.now_ms)
    record = replace(record, boot_id=report.boot_id, booted_ms=booted_ms, sequence=-1, news=outlasts)
    return replace(record, excused_until_ms=0, waived=(), watched_ms=record.watched_ms or pool.now_ms)


def _with_hardware(pool: Pool, record: NodeRecord, watch: Watch, report: HealthReport) -> NodeRecord:
    """A GPU that is missing is still the node's. One that is new makes it another machine."""
    reported = watch.hardware = frozenset(map(printable, report.hardware))
    if reported.issubset(record.hardware):
        return record
    # No node can take on the history of GPUs that another still has.
    sharing = (one for one in pool.watches.values() if not reported.isdisjoint(one.hardware))
    if any(one is not watch and not is_overdue(pool, one) for one in sharing):
        return record
    hardware = tuple(sorted(reported))
    if reported.issuperset(record.hardware):
        return replace(record, hardware=hardware)
    if not _believes_swap(pool, record.name, watch):
        return record
    is_another = set(record.hardware).isdisjoint(hardware)
    record = replace(record, maintenance=None if is_another else record.maintenance)
    return replace(record, hardware=hardware, is_new_hardware=True, news=None, speeds={}, waived=())


def _believes_swap(pool: Pool, name: str, watch: Watch) -> bool:
    """Each one wipes the node's faults and calls for a test, and no hardware is changed that often."""
    watch.swaps_ms = tuple(at_ms for at_ms in watch.swaps_ms if pool.now_ms - at_ms < DAY_MS)
    if len(watch.swaps_ms) < _MOST_SWAPS_A_DAY:
        watch.swaps_ms += (pool.now_ms,)
        return True
    if pool.now_ms >= watch.may_tell_swaps_ms:
        watch.may_tell_swaps_ms = pool.now_ms + DAY_MS
        pool.announce(
            "needs-person",
            name,
            "it keeps reporting other GPUs, which is no longer believed. "
            "Check that no two machines have its name or its credential",
        )
    return False


def _with_waivers(
    pool: Pool, record: NodeRecord, watch: Watch, standing: list[Fault], is_blind: bool
) -> NodeRecord:
    """A monitor that has just started takes minutes to believe a condition again."""
    if not record.waived:
        return record
    if is_blind or watch.waived_seen_ms is None or any(one.rule in record.waived for one in standing):
        watch.waived_seen_ms = pool.now_ms
    is_over = pool.now_ms - watch.waived_seen_ms >= _WAIVER_OUTLASTS_MS
    return replace(record, waived=() if is_over else tuple(one for one in record.waived if one != NODE_LOST))


def _note_sight(pool: Pool, name: str, watch: Watch, report: HealthReport) -> None:
    is_excused = report.uptime_ms < pool.spec.health.boot_grace_ms or report.is_shutting_down
    blind = tuple(map(printable, report.blind))
    is_due = pool.now_ms >= watch.may_tell_blindness_ms and not is_excused
    if blind and not watch.is_blindness_told and is_due:
        pool.announce("unknown", name, f"its health is unknown: {blind[0]}")
        watch.may_tell_blindness_ms = pool.now_ms + _BLINDNESS_TOLD_EVERY_MS
    elif not blind and (watch.is_blindness_told or watch.is_silent):
        pool.announce("health", name, "its monitor reports again")
    watch.is_blindness_told = bool(blind) and (watch.is_blindness_told or is_due)
    watch.heard_ms, watch.has_spoken, watch.is_silent, watch.failed_probes = pool.now_ms, True, False, 0
    watch.blind = blind


def _is_news(record: NodeRecord, fault: Fault) -> bool:
    """A condition is reported again and again, and a repair that is under way looks at them by itself."""
    repair = record.repair
    if repair is None or not fault.is_condition:
        return True
    if repair.step not in (Step.QUEUED, Step.DRAIN):
        return False
    is_graver = repair.fault is None or fault.action.rank > repair.remedy.rank
    return fault.urgency == "now" != repair.urgency or (is_graver and repair.remedy is not Action.NONE)


def _announce(pool: Pool, name: str, watch: Watch, notices: list[Fault]) -> None:
    standing = {(one.rule, one.subject) for one in notices if one.is_condition}
    watch.notices = {
        key: one
        for key, one in watch.notices.items()
        if key in standing or pool.now_ms - one.at_ms < _NOTICE_STANDS_MS
    }
    for notice in notices:
        if (key := (notice.rule, notice.subject)) in watch.notices or len(watch.notices) >= _MOST_NOTICES:
            continue
        watch.notices[key] = replace(notice, at_ms=pool.now_ms)
        if notice.action.rank >= Action.TEST.rank:
            pool.announce("fault", name, f"{notice}. It calls for a {notice.action}, but is only observed")
        else:
            pool.announce("health", name, f"{notice}. The node stays in service")
