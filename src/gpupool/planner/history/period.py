"""Keeps the part of the evidence that lies between `--from` and `--to`."""

from dataclasses import replace

import polars as pl

from gpupool.domain.instants import is_dated
from gpupool.ledger.periods import Period
from gpupool.planner.evidence import Evidence

_START, _END = pl.col("start_ms"), pl.col("end_ms")


def within(evidence: Evidence, start_ms: int | None, end_ms: int | None) -> Evidence:
    """A date says nothing of a trace that counts seconds, so that is left whole. So are faults."""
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
    is_cut = pl.col("source").is_in(cut)
    runs, demand, requests = (
        pl.concat([rows.filter(~is_cut), clipped(rows.filter(is_cut), period)])
        for rows in (evidence.runs, evidence.demand, evidence.requests)
    )
    return replace(evidence, sources=sources, runs=runs, demand=demand, requests=requests)


def clipped(rows: pl.DataFrame, period: Period) -> pl.DataFrame:
    """A window of requests keeps its rate, and a run that is cut at its start has not waited."""
    rows = rows.filter((period.end_ms > _START) & (period.start_ms < _END))
    start, end = _START.clip(period.start_ms), _END.clip(None, period.end_ms)
    if "requests" in rows:
        rows = rows.with_columns(pl.col("requests", "tokens") * (end - start) / (_END - _START))
    if "submit_ms" in rows:
        rows = rows.with_columns(submit_ms=pl.when(start == _START).then("submit_ms"))
    return rows.with_columns(start, end)
