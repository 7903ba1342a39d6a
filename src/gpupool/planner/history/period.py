"""Keeps the part of the evidence that lies between `--from` and `--to`."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import is_dated
from gpupool.ledger.periods import Period
from gpupool.planner.evidence import Evidence, Source
from gpupool.planner.notes import Notes, listed

_START, _END = pl.col("start_ms"), pl.col("end_ms")


def within(evidence: Evidence, start_ms: int | None, end_ms: int | None, notes: Notes) -> Evidence:
    """Faults are left whole: they give a rate, which a longer record gives better."""
    bounds = [bound for bound in (start_ms, end_ms) if bound is not None]
    if not bounds:
        return evidence
    period = Period(0 if start_ms is None else start_ms, 1 << 60 if end_ms is None else end_ms)
    sources, cut = [], []
    for position, source in enumerate(evidence.sources):
        span = source.span
        if span is None or source.kind == "faults" or is_dated(span.start_ms) != is_dated(bounds[0]):
            sources.append(source)
            continue
        span = Period(max(span.start_ms, period.start_ms), min(span.end_ms, period.end_ms))
        sources.append(source._replace(span=span if span.start_ms < span.end_ms else None))
        cut.append(position)
    _note_uncut(evidence.sources, cut, is_dated(bounds[0]), notes)
    is_cut = pl.col("source").is_in(cut)
    runs, demand, requests = (
        pl.concat([rows.filter(~is_cut), clipped(rows.filter(is_cut), period)])
        for rows in (evidence.runs, evidence.demand, evidence.requests)
    )
    return replace(evidence, sources=sources, runs=runs, demand=demand, requests=requests)


def _note_uncut(sources: Sequence[Source], cut: Sequence[int], is_by_date: bool, notes: Notes) -> None:
    uncut = [
        one.name for at, one in enumerate(sources) if at not in cut and one.span and one.kind != "faults"
    ]
    clock, form = ("no dates", "times since the start, like 7d") if is_by_date else ("dates", "dates")
    if uncut and not cut:
        raise InvalidInput(f"there are {clock} in {listed(uncut)}. Give --from and --to as {form}")
    if uncut:
        notes.warn(f"--from and --to do not cut {listed(uncut)}, in which there are {clock}")


def clipped(rows: pl.DataFrame, period: Period) -> pl.DataFrame:
    """A window of requests keeps its rate, and a run that is cut at its start has not waited."""
    rows = rows.filter((period.end_ms > _START) & (period.start_ms < _END))
    start, end = _START.clip(period.start_ms), _END.clip(None, period.end_ms)
    if "requests" in rows:
        rows = rows.with_columns(pl.col("requests", "tokens") * (end - start) / (_END - _START))
    if "submit_ms" in rows:
        rows = rows.with_columns(submit_ms=pl.when(start == _START).then("submit_ms"))
    return rows.with_columns(start, end)
