"""Names the line of a job so large that it may be a mistake, by either method."""

from collections.abc import Sequence

import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.planner.evidence import Source
from gpupool.planner.notes import Notes
from gpupool.planner.question import PlanQuestion
from gpupool.planner.setting import Setting
from gpupool.planner.sizing.workload import MAX_NODES, shaped, widest_of

_OUTLIER = 16
"""So many times the next largest job."""


def note_widest(
    runs: pl.DataFrame, setting: Setting, sources: Sequence[Source], question: PlanQuestion, notes: Notes
) -> None:
    runs = runs.filter((pl.col("gpu_type") == setting.gpu_type) & (pl.col("copy") == 0))
    runs = shaped(runs.select("source", "line", "gpus", "nodes"), setting.node_gpus)
    if job := widest_of(runs, sources, MAX_NODES):
        raise InvalidInput(
            f"{job} is larger than any pool: a plan has at most {MAX_NODES:,} nodes. Mend or delete it"
        )
    today, largest = setting.today_gpus, runs["nodes"].top_k(2).sort()
    if today and (job := widest_of(runs.filter(pl.col("gpus") > today), sources)):
        notes.warn(f"{job} is larger than today's whole pool of {today:,}. If that is a mistake, mend it")
    elif question.method == "peak" and len(largest) == 2 and largest[1] >= _OUTLIER * largest[0]:
        notes.warn(f"{widest_of(runs, sources)} is far larger than any other. If that is a mistake, mend it")
