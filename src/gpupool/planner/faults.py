"""How often nodes fail, for how long, and what that has cost."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import is_dated
from gpupool.domain.units import DAY_MS, HOUR_MS, count_of
from gpupool.domain.views.plans import FaultLosses
from gpupool.ledger.periods import Period, joined
from gpupool.ledger.record.outages import TELLING_FAULTS, ListedFault, Outage, listed_outages
from gpupool.planner.curves import Curve
from gpupool.planner.evidence import Evidence
from gpupool.planner.notes import Notes, about
from gpupool.planner.question import PlanQuestion

_DOWN = pl.Schema({"node": pl.String, "start_ms": pl.Int64, "end_ms": pl.Int64, "gpus": pl.Int64})
_LENGTH = pl.col("end_ms") - pl.col("start_ms")


class FaultRate(NamedTuple):
    node_mtbf_ms: float | None
    """None if no node has failed."""
    down_share: float
    """Of a node's time."""
    fleet: int = 0
    observed_ms: float = 0
    together: Mapping[int, float] = {}
    """In a record of `fleet` nodes: the share of the time for which each number of them was down."""


def faults_of(
    evidence: Evidence, node_gpus: int | None, question: PlanQuestion, notes: Notes
) -> tuple[FaultLosses | None, FaultRate | None]:
    """A stated rate goes before a recorded one. `node_gpus` is None where nodes differ in size."""
    stated = _stated(question)
    faulted = evidence.runs.filter(pl.col("lost_to") == "fault")
    lost_hours = faulted.select((pl.col("gpus") * _LENGTH).sum()).item() / HOUR_MS
    spans = _spans(evidence)
    if not spans and stated is None and question.availability is not None:
        raise InvalidInput("--availability needs a file of faults, or --node-mtbf and --repair-time")
    if not spans and stated is None and not faulted.height:
        return None, None
    outages = _outages(evidence, spans)
    down = _down_times(outages) if spans else None
    count = sum(one.is_new_fault for one in outages)
    recorded = (
        None
        if down is None
        else _recorded(evidence, down, count, spans, question, Notes() if stated else notes)
    )
    rate = stated or recorded
    losses = FaultLosses(
        faults=None if down is None else count,
        nodes=recorded.fleet if recorded else None,
        days=recorded.observed_ms / DAY_MS if recorded else None,
        down_node_hours=None if down is None else down.select(_LENGTH.sum()).item() / HOUR_MS,
        down_gpu_hours=None if down is None else _gpu_hours(down, node_gpus),
        lost_work_gpu_hours=lost_hours if faulted.height or evidence.fleets else None,
        node_mtbf_hours=rate.node_mtbf_ms / HOUR_MS if rate and rate.node_mtbf_ms else None,
        node_availability=1 - rate.down_share if rate else None,
    )
    return losses, rate


def _gpu_hours(down: pl.DataFrame, node_gpus: int | None) -> float | None:
    if node_gpus is None and down["gpus"].has_nulls():
        return None
    return float(down.select((pl.col("gpus").fill_null(node_gpus or 0) * _LENGTH).sum()).item() / HOUR_MS)


def _stated(question: PlanQuestion) -> FaultRate | None:
    if question.node_mtbf_ms is None and question.repair_ms is None:
        return None
    if not question.node_mtbf_ms or question.repair_ms is None:
        raise InvalidInput("a rate of faults takes both --node-mtbf and --repair-time, like 200d and 1d")
    return FaultRate(question.node_mtbf_ms, question.repair_ms / (question.node_mtbf_ms + question.repair_ms))


def _spans(evidence: Evidence) -> dict[int, Period]:
    """A list of faults does not show the quiet time around them, but the jobs of the same time do."""
    work = [
        one.span for one in evidence.sources if one.span and one.kind != "faults" and is_dated(one.span[0])
    ]
    spans = {}
    for position, (_, kind, span) in enumerate(evidence.sources):
        if span is not None and kind in ("faults", "ledger"):
            beside = [one for one in work if one.start_ms <= span.end_ms and span.start_ms <= one.end_ms]
            starts, ends = zip(span, *(beside if kind == "faults" else ()), strict=True)
            spans[position] = Period(min(starts), max(ends))
    return {position: span for position, span in spans.items() if span.start_ms < span.end_ms}


def _outages(evidence: Evidence, spans: Mapping[int, Period]) -> list[Outage]:
    covered = joined(span for position, span in spans.items() if evidence.sources[position].kind == "faults")
    listed = map(ListedFault._make, evidence.faults.select(ListedFault._fields).iter_rows())
    return [*listed_outages(listed, covered), *(one for one in evidence.outages if not one.is_planned)]


def _down_times(outages: Iterable[Outage]) -> pl.DataFrame:
    """A node that a ledger and a file both have as down is down once."""
    rows = [(one.node, spell.start_ms, spell.end_ms, one.gpus) for one in outages for spell in one.spells]
    spells = pl.DataFrame(rows, _DOWN, orient="row").sort("node", "start_ms")
    is_new = (pl.col("start_ms") > pl.col("end_ms").cum_max().shift()).fill_null(True)
    stretches = spells.group_by("node", is_new.cum_sum().over("node").alias("stretch"))
    return stretches.agg(pl.min("start_ms"), pl.max("end_ms"), pl.max("gpus"), nodes=1.0)


def _recorded(
    evidence: Evidence,
    down: pl.DataFrame,
    count: int,
    spans: Mapping[int, Period],
    question: PlanQuestion,
    notes: Notes,
) -> FaultRate:
    files = [span for position, span in spans.items() if evidence.sources[position].kind == "faults"]
    chosen = files or list(spans.values())
    first_ms, last_ms = min(one.start_ms for one in chosen), max(one.end_ms for one in chosen)
    # Files that overlap count once, and the time between files not at all.
    observed = Curve.of(
        _from(first_ms, pl.DataFrame(chosen, Period._fields, orient="row")), last_ms - first_ms, "nodes"
    )
    observed_ms = observed.share_from(1) * (last_ms - first_ms)
    seen = pl.concat([down["node"], evidence.faults["node"]]).n_unique()
    fleet = question.fault_nodes or sum(one.nodes for one in evidence.fleets)
    if question.fault_nodes and question.fault_nodes < seen:
        raise InvalidInput(f"--nodes is {question.fault_nodes}, but {seen} different nodes have faults")
    if not fleet and seen:
        notes.warn(
            f"the record of faults names only the {count_of(seen, 'node')} that failed, so faults seem more "
            "frequent than they are, and more spares are advised. --nodes says how many it covers"
        )
    fleet = max(fleet, seen, 1)
    node_ms = fleet * observed_ms if files else sum(one.node_ms for one in evidence.fleets) or observed_ms
    if count < TELLING_FAULTS:
        notes.warn(
            f"{count_of(count, 'fault')} in {about(observed_ms)} says little of how often nodes fail. For "
            "the spares, --node-mtbf and --repair-time state a rate"
        )
    curve = Curve.of(_from(first_ms, down), last_ms - first_ms, "nodes")
    together = np.bincount(curve.values.astype(np.int64), curve.steps_ms / observed_ms)
    together[0] = max(0, 1 - together[1:].sum())
    down_share = min(1, down.select(_LENGTH.sum()).item() / node_ms)
    return FaultRate(
        node_ms / count if count else None, down_share, fleet, observed_ms, dict(enumerate(together.tolist()))
    )


def _from(first_ms: int, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(pl.col("start_ms", "end_ms") - first_ms, nodes=1.0)
