"""Puts every pool's rows on one clock that starts at 0, and says how."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.domain.units import DAY_MS, WEEK_MS, count_of
from gpupool.domain.views.plans import SourceUse
from gpupool.ledger.periods import Period
from gpupool.planner.evidence import Evidence, Source
from gpupool.planner.history.period import clipped
from gpupool.planner.history.placing import ENOUGH_COVER, Placing, Record, place
from gpupool.planner.notes import Notes, about, listed

MAX_REPEATED_ROWS = 5_000_000


class Aligned(NamedTuple):
    evidence: Evidence
    """Its rows also have `copy`, which is 0 for those that were recorded."""
    window: Period
    """On the clock of the longest record."""
    sources: list[SourceUse]


def align(evidence: Evidence, notes: Notes) -> Aligned:
    tables = evidence.runs, evidence.demand, evidence.requests
    sources_of: defaultdict[str, list[int]] = defaultdict(list)
    for pool, source in pl.concat(rows.select("pool", "source") for rows in tables).unique().sort("*").rows():
        sources_of[pool].append(source)
    runs_of = evidence.runs.select("pool", "start_ms").partition_by("pool", as_dict=True)
    records = {
        pool: _record([evidence.sources[one] for one in of], runs_of.get((pool,)))
        for pool, of in sources_of.items()
    }
    window, placings = place(records)
    if window.start_ms == window.end_ms:
        raise InvalidInput("the history takes no time: every job ends as it starts. Check the durations")
    _warn(placings, window, notes)
    runs, demand, requests = (_placed(rows, placings, window) for rows in tables)
    done: defaultdict[int, list[str]] = defaultdict(list)
    for pool, positions in sources_of.items():
        for position in positions:
            done[position].append(_in_words(placings[pool]))
    uses = [_use(source, done[position]) for position, source in enumerate(evidence.sources)]
    return Aligned(replace(evidence, runs=runs, demand=demand, requests=requests), window, uses)


def _record(sources: list[Source], runs: pl.DataFrame | None) -> Record:
    """An export has the long jobs of the time before it, and only those. That time is left out."""
    spans = [source.span for source in sources if source.span]
    start_ms, end_ms = min(one.start_ms for one in spans), max(one.end_ms for one in spans)
    if runs is not None and (first_start_ms := runs.select(pl.min("start_ms")).item()) < start_ms:
        is_most_of_it = 2 * (runs["start_ms"] < start_ms).sum() > runs.height
        # The job whose end shows where the export begins may be part of the peak.
        start_ms = first_start_ms if is_most_of_it else start_ms - 1
    return Record(Period(start_ms, end_ms), {source.kind for source in sources})


def _placed(rows: pl.DataFrame, placings: Mapping[str, Placing], window: Period) -> pl.DataFrame:
    parts = [rows.clear().with_columns(copy=pl.lit(0, pl.Int64))]
    for (pool,), own in rows.partition_by("pool", as_dict=True).items():
        placing = placings[pool]
        own = _shifted(own, pl.lit(placing.shift_ms))
        if placing.repeat_ms is None:
            parts.append(own.with_columns(copy=pl.lit(0, pl.Int64)))
        else:
            parts += _repeated(own, placing.span, placing.repeat_ms, window)
    return _shifted(pl.concat(parts), pl.lit(-window.start_ms))


def _repeated(rows: pl.DataFrame, span: Period, repeat_ms: int, window: Period) -> Iterator[pl.DataFrame]:
    """All of the record stays. Its last stretch fills the time after it, and its first the time before."""
    after = range(1, -(-(window.end_ms - span.end_ms) // repeat_ms) + 1)
    before = range((window.start_ms - span.start_ms) // repeat_ms, 0)
    if rows.height * (len(after) + len(before)) > MAX_REPEATED_ROWS:
        raise InvalidInput(
            f"{rows['pool'][0]} covers {about(span.end_ms - span.start_ms)}, and repeating it for "
            f"{about(window.end_ms - window.start_ms)} would take over {MAX_REPEATED_ROWS:,} rows. "
            "Give a longer trace of it, or a shorter period with --from and --to"
        )
    for stretch, copies in (
        (span, range(1)),
        (Period(span.end_ms - repeat_ms, span.end_ms), after),
        (Period(span.start_ms, span.start_ms + repeat_ms), before),
    ):
        numbers = pl.DataFrame({"copy": copies}, schema={"copy": pl.Int64})
        copied = _part(rows, stretch).join(numbers, how="cross", maintain_order="right_left")
        yield _part(_shifted(copied, pl.col("copy") * repeat_ms), window)


def _part(rows: pl.DataFrame, period: Period) -> pl.DataFrame:
    """A job is never cut in two."""
    if "submit_ms" not in rows:
        return clipped(rows, period)
    return rows.filter(pl.col("start_ms").is_between(*period, closed="left"))


def _shifted(rows: pl.DataFrame, by_ms: pl.Expr) -> pl.DataFrame:
    return rows.with_columns(
        pl.col(key) + by_ms for key in ("start_ms", "end_ms", "submit_ms") if key in rows
    )


def _in_words(placing: Placing) -> str:
    done = []
    if placing.shift_ms and placing.step_ms is None:
        done.append("moved to begin with the longest record")
    elif placing.shift_ms and placing.step_ms:
        unit, kept = ("week", "weekdays and hours") if placing.step_ms == WEEK_MS else ("day", "hours")
        direction = "later" if placing.shift_ms > 0 else "earlier"
        steps = count_of(abs(placing.shift_ms) // placing.step_ms, unit)
        done.append(f"moved {steps} {direction}, which keeps its {kept}")
    if placing.repeat_ms:
        done.append(f"repeated every {about(placing.repeat_ms)}")
    return ", and ".join(done) or "as recorded"


def _use(source: Source, done: list[str]) -> SourceUse:
    days = (source.span.end_ms - source.span.start_ms) / DAY_MS if source.span else 0
    unplaced = "gives a rate, not times" if source.kind == "faults" else "has nothing in the period"
    return SourceUse(
        name=source.name, kind=source.kind, days=days, alignment="; ".join(dict.fromkeys(done)) or unplaced
    )


def _warn(placings: Mapping[str, Placing], window: Period, notes: Notes) -> None:
    length_ms = window.end_ms - window.start_ms
    lengths = {pool: one.span.end_ms - one.span.start_ms for pool, one in placings.items()}
    if moved := [pool for pool, one in placings.items() if one.shift_ms]:
        notes.warn(
            f"the records are of different times, so {listed(moved)} had to be moved. Whether their peaks "
            "really meet the others' is unknown"
        )
    repeated = [pool for pool, one in placings.items() if one.repeat_ms]
    if repeated:
        each = listed(f"{pool} ({about(lengths[pool])})" for pool in repeated)
        nightless = any(lengths[pool] < DAY_MS for pool in repeated)
        missed = "shows no nights and no busiest hour" if nightless else "misses the rarer peaks"
        notes.warn(f"repeated {each} to cover {about(length_ms)}. So short a record {missed}")
    if partial := [
        pool for pool in placings if lengths[pool] < ENOUGH_COVER * length_ms and pool not in repeated
    ]:
        each = listed(f"{pool} ({about(lengths[pool])})" for pool in partial)
        notes.warn(
            f"the history is {about(length_ms)} long, but less is on record of {each}. The rest counts as "
            "idle, which overstates the saving if only the record is missing"
        )
