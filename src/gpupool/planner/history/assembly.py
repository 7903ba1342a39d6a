"""The steps from evidence to a history, in their order."""

from dataclasses import dataclass

import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.domain.units import HOUR_MS
from gpupool.domain.views.plans import OwnerHours, SourceUse
from gpupool.ledger.periods import Period
from gpupool.planner.evidence import Evidence
from gpupool.planner.history.alignment import align
from gpupool.planner.history.caveats import note_caveats, without_repeats
from gpupool.planner.history.labelling import label
from gpupool.planner.history.period import within
from gpupool.planner.history.serving import served_rows
from gpupool.planner.notes import Notes
from gpupool.planner.question import PlanQuestion, SplitKey


@dataclass(frozen=True, kw_only=True)
class History:
    """Times count from the window's start."""

    window: Period
    runs: pl.DataFrame
    """Those of `Evidence`, with `apart` and `copy`, and not yet grown."""
    served: pl.DataFrame
    """See `served_rows`."""
    split_by: SplitKey
    sources: list[SourceUse]
    hours: list[OwnerHours]

    @property
    def length_ms(self) -> int:
        return self.window.end_ms - self.window.start_ms

    @property
    def gpu_types(self) -> list[str]:
        return sorted({*self.runs["gpu_type"].unique(), *self.served["gpu_type"].unique()})


def assemble(evidence: Evidence, question: PlanQuestion, notes: Notes) -> History:
    notes.warnings += without_repeats(evidence.warnings, [source.name for source in evidence.sources])
    evidence = within(evidence, question.start_ms, question.end_ms, notes)
    if not (evidence.runs.height or evidence.demand["gpus"].sum() or evidence.requests["requests"].sum()):
        raise _nothing_to_plan(evidence, question, notes)
    evidence, split_by = label(evidence, question, notes)
    aligned, window, sources = align(evidence, notes)
    note_caveats(evidence, window.end_ms - window.start_ms, notes)
    return History(
        window=window,
        runs=aligned.runs,
        served=served_rows(aligned, question, notes),
        split_by=split_by,
        sources=sources,
        hours=_hours(evidence.runs, served_rows(evidence, question, notes)),
    )


def _nothing_to_plan(evidence: Evidence, question: PlanQuestion, notes: Notes) -> InvalidInput:
    if question.start_ms is not None or question.end_ms is not None:
        return InvalidInput("no GPU was used between --from and --to. Widen the period")
    if all(source.kind == "faults" for source in evidence.sources):
        return InvalidInput("faults alone do not say how many GPUs are needed. Add jobs, demand or requests")
    why = "".join(f" ({warning})" for warning in notes.warnings[:1])
    return InvalidInput(f"the history shows no use of a GPU, so there is nothing to size{why}")


def _hours(runs: pl.DataFrame, served: pl.DataFrame) -> list[OwnerHours]:
    held = (pl.col("gpus") * (pl.col("end_ms") - pl.col("start_ms"))).alias("gpu_ms")
    recorded = (rows.select("team", "project", held) for rows in (runs, served))
    sums = pl.concat(recorded).group_by("team", "project").agg(pl.sum("gpu_ms")).filter(pl.col("gpu_ms") > 0)
    return [
        OwnerHours(team=team, project=project, gpu_hours=gpu_ms / HOUR_MS)
        for team, project, gpu_ms in sums.sort(
            "gpu_ms", "team", "project", descending=[True, False, False]
        ).rows()
    ]
