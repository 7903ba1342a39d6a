"""A whole plan: the history is assembled, and each GPU type is sized on its own."""

from collections.abc import Callable, Mapping
from datetime import tzinfo
from functools import partial

import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import is_dated, to_datetime
from gpupool.domain.limits import MAX_GPUS_IN_POOL
from gpupool.domain.units import DAY_MS, SECOND_MS
from gpupool.domain.views.plans import PlanReport, ReplaySizes, SizeRange, TypePlan
from gpupool.planner.evidence import Evidence
from gpupool.planner.faults import FaultRate, faults_of
from gpupool.planner.history.assembly import History, assemble
from gpupool.planner.notes import Notes
from gpupool.planner.peaks import Use, summed
from gpupool.planner.question import PlanQuestion
from gpupool.planner.replaying import Replayer
from gpupool.planner.setting import settings_of, spec_of
from gpupool.planner.sizing.guarantees import with_guarantees
from gpupool.planner.sizing.services import loads_of
from gpupool.planner.sizing.targets import check_waits_are_known
from gpupool.planner.type_plan import pool_uses, type_plan
from gpupool.planner.wide_jobs import note_widest

MAX_POOLS = 1000

OnProgress = Callable[[str, float], None]
"""Hears, from any thread, the GPU type that is being replayed and how far that has come from 0 to 1."""


def make_plan(
    evidence: Evidence, question: PlanQuestion, zone: tzinfo, on_progress: OnProgress
) -> PlanReport:
    notes = Notes()
    history = assemble(evidence, question, notes)
    settings = settings_of(evidence, history, question, notes)
    node_sizes = {one.node_gpus for one in settings}
    losses, rate = faults_of(evidence, node_sizes.pop() if len(node_sizes) == 1 else None, question, notes)
    for setting in settings:
        note_widest(history.runs, setting, evidence.sources, question, notes)
    uses = {one.gpu_type: _use(history, one.gpu_type, question.growth) for one in settings}
    replayer = _replayer(evidence, history, question, rate, notes) if question.method == "replay" else None
    plans, pools = {}, []
    for setting in settings:
        use = uses[setting.gpu_type]
        replayed = replayer.replay(setting, partial(on_progress, setting.gpu_type)) if replayer else None
        plans[setting.gpu_type] = type_plan(setting, use, replayed, rate, question, zone, notes)
        pools += pool_uses(setting, use, replayed)
        of_type = f" {setting.gpu_type}" * (len(settings) > 1)
        notes.assume(f"A node has {setting.node_gpus}{of_type} GPU{'s' * (setting.node_gpus > 1)}.")
    if question.growth != 1:
        notes.assume(
            f"All work is {question.growth:g} times what was recorded, and comes at the same moments."
        )
    _note_no_saving(plans, notes)
    start, end = (to_datetime(at, zone) if is_dated(history.window[0]) else None for at in history.window)
    return PlanReport(
        start=start,
        end=end,
        days=history.length_ms / DAY_MS,
        split_by=history.split_by,
        max_wait_seconds=None if question.max_wait_ms is None else question.max_wait_ms / SECOND_MS,
        growth=question.growth,
        virtual=evidence.is_virtual,
        peak=summed([plan.peak for plan in plans.values()]),
        replay=_summed([plan.replay for plan in plans.values() if plan.replay]) if replayer else None,
        gpu_types=plans,
        pools=pools,
        hours=history.hours,
        faults=losses,
        sources=history.sources,
        assumptions=notes.assumptions,
        warnings=notes.warnings,
    )


def _use(history: History, gpu_type: str, growth: float) -> Use:
    runs, served = (rows.filter(pl.col("gpu_type") == gpu_type) for rows in (history.runs, history.served))
    if (pools := pl.concat([runs["apart"], served["apart"]]).n_unique()) > MAX_POOLS:
        raise InvalidInput(
            f"the history has {pools:,} pools, and a plan takes at most {MAX_POOLS:,}. Check which column is "
            "the pool's, or group them with --by"
        )
    use = Use.of(runs, served, history.length_ms, growth)
    if use.total.peak > MAX_GPUS_IN_POOL:
        raise InvalidInput(
            f"demand peaks at {use.total.peak:,.0f} GPUs, and no pool has more than {MAX_GPUS_IN_POOL:,}. "
            "Check the numbers of GPUs"
        )
    return use


def _replayer(
    evidence: Evidence, history: History, question: PlanQuestion, rate: FaultRate | None, notes: Notes
) -> Replayer:
    if question.max_wait_ms is None:
        check_waits_are_known(history.runs)
    spec = spec_of(evidence, question, sorted({one.team for one in history.hours}))
    loads = {
        name: loads_of(history.served.filter(pl.col("gpu_type") == name), history.length_ms, question.growth)
        for name in history.gpu_types
    }
    guarantees, loads = with_guarantees(spec.guarantees, question.guarantees, loads, history.runs, notes)
    return Replayer(
        history=history,
        sources=evidence.sources,
        question=question,
        spec=spec,
        guarantees=guarantees,
        loads=loads,
        rate=rate,
        notes=notes,
    )


def _summed(of_types: list[ReplaySizes]) -> ReplaySizes:
    ranges = [one.shared_range for one in of_types if one.shared_range]
    highs = [one.high for one in ranges if one.high is not None]
    whole = SizeRange(
        low=sum(one.low for one in ranges), high=sum(highs) if len(highs) == len(ranges) else None
    )
    return ReplaySizes(
        separate=sum(one.separate for one in of_types),
        shared=sum(one.shared for one in of_types),
        separate_headroom=sum(one.separate_headroom for one in of_types),
        shared_headroom=sum(one.shared_headroom for one in of_types),
        shared_range=whole if ranges else None,
    )


def _note_no_saving(plans: Mapping[str, TypePlan], notes: Notes) -> None:
    for gpu_type, plan in plans.items():
        of_type = f"{gpu_type}: " * (len(plans) > 1)
        if plan.needed_gpus >= plan.separate_gpus:
            notes.warn(
                f"{of_type}sharing saves nothing here: one pool needs {plan.needed_gpus:,} GPUs, and "
                f"separate pools {plan.separate_gpus:,}"
            )
        if plan.replay and plan.replay.shared_headroom < 0:
            notes.warn(
                f"{of_type}the shared pool is smaller than the mean use of {plan.mean_gpus:,.0f} GPUs, "
                "and would fall behind on steady work. A replay lets jobs finish after the history ends"
            )
        if plan.replay and plan.replay.shared >= plan.peak.shared + plan.node_gpus:
            notes.warn(
                f"{of_type}the replay needs more than the peak of {plan.peak.shared:,.0f} GPUs. It also "
                "counts idle guarantees, and GPUs that are free but not on the same nodes: replicas are "
                "spread, so that one failure does not take them all"
            )
