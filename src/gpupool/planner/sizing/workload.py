"""From recorded runs to the jobs that a replay submits."""

from array import array
from collections.abc import Collection, Sequence

import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.domain.priority import Priority
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import DAY_MS, MINUTE_MS, count_of
from gpupool.ledger.record.attribution import known_priority, priority_of
from gpupool.planner.evidence import Source
from gpupool.planner.notes import Notes, listed
from gpupool.planner.question import PlanQuestion
from gpupool.planner.replay.scenario import Jobs
from gpupool.policy.demand import Ask

MAX_NODES = 32_768
MAX_JOBS = 10_000_000

_ASKED = ("team", "level", "per_node", "nodes", "time_limit_ms", "guarantee")
_ONE_JOB = ("pool", "copy", "gpus", "job")
_GPUS = pl.col("gpus")
_REQUEUE_MS = 10 * MINUTE_MS
_GROWTH_SLACK = 0.03


def jobs_of(runs: pl.DataFrame, node_gpus: int, spec: PoolSpec, notes: Notes) -> pl.DataFrame:
    """A row for each job, with its shape on nodes of this size, and in `waited_ms` its real wait.

    The runs of a requeued job are added up: what they had saved is not on record.
    """
    start, end, submit = pl.col("start_ms"), pl.col("end_ms"), pl.col("submit_ms")
    runs = runs.filter((end > 0) | (start >= 0)).with_row_index("row")
    alone = pl.when(pl.col("job").is_null()).then("row")
    jobs = (
        _with_turns(runs)
        .group_by(*_ONE_JOB, "turn", alone.alias("alone"), maintain_order=True)
        .agg(
            pl.first("apart", "team", "nodes", "priority", "time_limit_ms", "guarantee", "source", "line"),
            submit_ms=pl.min_horizontal(submit, start).min().clip(0),
            duration_ms=(end - start.clip(0)).sum(),
            waited_ms=pl.when(pl.first("has_start")).then(
                (end.max() - submit.min() - (end - start).sum()).clip(0)
            ),
        )
    )
    jobs = shaped(jobs, node_gpus)
    extra, asked = jobs.select(
        ((pl.col("nodes") * pl.col("per_node") - _GPUS) * pl.col("duration_ms")).sum().alias("extra"),
        (_GPUS * pl.col("duration_ms")).sum(),
    ).row(0)
    if extra > 0.001 * asked:
        notes.warn(
            "a replay gives a job whole GPUs, and as many on each of its nodes. That adds "
            f"{extra / asked:.1%} to the jobs' GPU-hours"
        )
    return _with_levels(jobs, spec, notes)


def shaped(jobs: pl.DataFrame, node_gpus: int) -> pl.DataFrame:
    whole = _GPUS.round(6).ceil().cast(pl.Int64).clip(1)
    fewest = (whole + node_gpus - 1) // node_gpus
    nodes = pl.max_horizontal(fewest, pl.col("nodes").clip(None, whole))
    return jobs.with_columns(nodes=nodes, per_node=(whole + nodes - 1) // nodes)


def _with_turns(runs: pl.DataFrame) -> pl.DataFrame:
    """Ids come round again. A requeued job is back in the queue as its run ends, and another only later."""
    submit, before_ms = pl.col("submit_ms"), pl.col("end_ms").cum_max().shift()
    is_another = pl.coalesce(submit - before_ms > _REQUEUE_MS, pl.col("start_ms") - before_ms > DAY_MS, True)
    is_repeat = pl.col("job").is_not_null() & pl.struct(_ONE_JOB).is_duplicated()
    repeats = runs.filter(is_repeat).sort("start_ms", "row")
    turns = repeats.select("row", turn=is_another.cum_sum().over(_ONE_JOB))
    return runs.join(turns, "row", how="left", maintain_order="left")


def _with_levels(jobs: pl.DataFrame, spec: PoolSpec, notes: Notes) -> pl.DataFrame:
    jobs = jobs.with_columns(pl.col("priority").fill_null(Priority.NORMAL.value))
    pairs = jobs.select("team", "priority").unique().sort("*")
    unknown = [name for name in pairs["priority"].unique().sort() if known_priority(spec, name) is None]
    if unknown and pairs["priority"].n_unique() > 1:
        notes.warn(
            f"the priorities {listed(unknown)} are replayed as normal. `slurm: {{qos: {{NAME: high}}}}` in "
            "the file of -f gives each its own"
        )
    levels = pl.Series([priority_of(spec, *pair).level for pair in pairs.rows()], dtype=pl.Int64)
    return jobs.join(pairs.with_columns(level=levels), on=["team", "priority"], maintain_order="left")


def grown(jobs: pl.DataFrame, growth: float, notes: Notes) -> pl.DataFrame:
    """Each job comes `growth` times on average. Like jobs take turns, so that GPU-hours grow alike."""
    if jobs.height * growth > MAX_JOBS:
        raise InvalidInput(
            f"a replay takes at most {MAX_JOBS:,} jobs, and this would have {jobs.height * growth:,.0f}. "
            "Plan a shorter period with --from and --to, or use --method peak"
        )
    if growth == 1 or not jobs.height:
        return jobs
    place = pl.int_range(pl.len()).over("apart", "team")
    times = (((place + 1) * growth + 0.5).floor() - (place * growth + 0.5).floor()).cast(pl.Int64)
    jobs = jobs.sort("gpus", "duration_ms", descending=True, maintain_order=True)
    copies = jobs[jobs.select(pl.int_range(pl.len()).repeat_by(times).explode().drop_nulls()).to_series()]
    before, after = (one.select((_GPUS * pl.col("duration_ms")).sum()).item() for one in (jobs, copies))
    if abs(after - growth * before) > _GROWTH_SLACK * growth * before:
        notes.warn(
            f"jobs are copied whole, and a few are most of the work, so the replay has {after / before:.2f} "
            f"times their GPU-hours in place of {growth:g}. Sizes by peak grow exactly"
        )
    return copies


def as_columns(
    jobs: pl.DataFrame, gpu_type: str, guarantees: Collection[str], question: PlanQuestion
) -> Jobs:
    jobs = jobs.sort("submit_ms", "source", "line", maintain_order=True)
    asks = {}
    for asked in jobs.select(_ASKED).unique().rows():
        team, level, per_node, nodes, time_limit_ms, guarantee = asked
        asks[asked] = Ask(team, level, per_node, nodes, gpu_type)._replace(
            time_limit_ms=time_limit_ms,
            guarantee=guarantee if guarantee in guarantees else None,
            grace_ms=question.grace_ms,
            restart_ms=question.restart_ms,
        )
    times = (
        array("q", jobs[key].cast(pl.Int64).to_numpy().tobytes()) for key in ("submit_ms", "duration_ms")
    )
    return Jobs(next(times), next(times), [asks[asked] for asked in jobs.select(_ASKED).iter_rows()])


def without_refused(
    jobs: pl.DataFrame, gpu_type: str, spec: PoolSpec, sources: Sequence[Source], notes: Notes
) -> pl.DataFrame:
    """The pool would refuse a job that is over its team's limit, whatever its size."""
    for team in sorted(spec.teams):
        if (limit := spec.teams[team].limit_of(gpu_type)) is not None:
            is_over = (pl.col("team") == team) & (pl.col("nodes") * pl.col("per_node") > limit)
            if (over := jobs.filter(is_over)).height:
                notes.warn(
                    f"{widest_of(over, sources)} is over the limit of team {team}, {limit}. The replay "
                    f"leaves out {count_of(over.height, 'such job')}"
                )
                jobs = jobs.filter(~is_over)
    return jobs


def widest_of(jobs: pl.DataFrame, sources: Sequence[Source], more_nodes_than: int = 0) -> str | None:
    """Its place and its size, to begin a sentence with."""
    wide = jobs.filter(pl.col("nodes") > more_nodes_than)
    if not wide.height:
        return None
    widest = wide.sort("nodes", "gpus", "source", "line", descending=[True, True, False, False])
    source, line, gpus, nodes = widest.select("source", "line", "gpus", "nodes").row(0)
    place = sources[source].name + ("" if line is None else f":{line}")
    return f"{place}: a job of {gpus:,.10g} GPUs on {count_of(nodes, 'node')}"
