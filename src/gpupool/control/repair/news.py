"""Takes up what has happened to nodes since the last round."""

from dataclasses import replace

from gpupool.control.repair import faults, fresh_starts, holding, vigil
from gpupool.control.repair.judging import judge
from gpupool.control.repair.round import Round
from gpupool.domain.health.repair import NODE_LOST, Repair, Step
from gpupool.domain.health.report import Sighting
from gpupool.domain.health.rule import Action
from gpupool.domain.units import SECOND_MS, format_duration


def take_up(this: Round) -> None:
    """Before the runs' reports are taken in, so that one which has just crashed is no failure."""
    pool = this.pool
    fresh_starts.note_arrivals(this)
    for name in [name for name in pool.node_records if name not in this.seen and name not in pool.nodes]:
        pool.delete_node_record(name)
    for name, watch in pool.watches.items():
        if watch.failed_probes or name in this.observation.lost_nodes:
            _note_loss(this, name)
    for record in [
        one for one in pool.node_records.values() if one.news or one.is_new_hardware or one.repair
    ]:
        if record.name not in this.seen:
            continue
        if not this.seen[record.name].is_managed:
            pool.save_node_record(
                replace(record, news=None, repair=None, maintenance=None, is_new_hardware=False)
            )
            continue
        fresh_starts.note(this, record)
        if news := pool.record_of(record.name).news:
            pool.save_node_record(replace(pool.record_of(record.name), news=None))
            faults.take_fault(pool, record.name, news)
    if pool.repairs:
        holding.hold_epidemics(this)
        holding.admit(this)


def _note_loss(this: Round, name: str) -> None:
    pool, record, watch = this.pool, this.pool.record_of(name), this.pool.watches[name]
    is_given_up = name in this.observation.lost_nodes and vigil.is_overdue(pool, watch)
    if not (is_given_up or vigil.is_lost(pool, watch)) or name not in this.seen or this.is_anothers(name):
        return
    is_excused = record.excused_until_ms > pool.now_ms or NODE_LOST in record.waived
    if (
        is_excused
        or pool.spec.health.mode == "observe"
        or (record.repair and _expects_silence(record.repair))
    ):
        return
    silent_ms = pool.now_ms - watch.heard_ms
    lasted = format_duration(silent_ms - silent_ms % SECOND_MS)
    evidence = f"its monitor has been silent for {lasted}, and it does not answer"
    if found := judge(pool, [Sighting(NODE_LOST, "", (evidence,), silent_ms)], are_conditions=True).faults:
        pool.save_node_record(replace(record, news=record.news or found[0]))


def _expects_silence(repair: Repair) -> bool:
    if repair.step in (Step.QUEUED, Step.DRAIN):
        return repair.urgency == "now" and repair.remedy.rank >= Action.REBOOT.rank
    return repair.step not in (Step.TEST, Step.PARTNER)
