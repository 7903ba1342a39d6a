"""Demand that cannot wait, in one form: tables of demand, a ledger's replicas, and requests."""

import polars as pl

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.specs.endpoint import MAX_REPLICAS
from gpupool.domain.units import SECOND_MS, count_of
from gpupool.planner.evidence import Evidence
from gpupool.planner.notes import Notes
from gpupool.planner.question import EVERY, PlanQuestion

_KEPT = ("source", "pool", "apart", "team", "project", "gpu_type", "start_ms", "end_ms")


def served_rows(evidence: Evidence, question: PlanQuestion, notes: Notes) -> pl.DataFrame:
    """`replicas` may be a fraction, and is not yet grown. For requests, `gpus` are of whole replicas."""
    traces = evidence.requests.partition_by("pool", as_dict=True)
    pools = [pool for (pool,) in traces]
    for flag, given in (
        ("--replica-throughput", question.throughputs),
        ("--replica-gpus", question.replica_gpus),
    ):
        for name in sorted(given.keys() - {EVERY, *pools}):
            raise InvalidInput(
                f"{flag} names '{name}', which is no trace of requests.{did_you_mean(name, pools)}"
            )
        if given and not pools:
            notes.warn(f"{flag} is for traces of requests, and none was given")
    each = pl.col("replica_gpus").fill_null(1)
    demand = evidence.demand.select(
        *_KEPT,
        "guarantee",
        "capacity_gpus",
        pl.col("gpus").fill_null(0),
        kind=pl.lit("demand"),
        replica_gpus=each,
        replicas=pl.col("gpus").fill_null(0) / each,
    )
    requests = [_replicas_for(rows, pool, question, notes) for (pool,), rows in traces.items()]
    return pl.concat([demand, *requests], how="diagonal_relaxed")


def _replicas_for(rows: pl.DataFrame, pool: str, question: PlanQuestion, notes: Notes) -> pl.DataFrame:
    throughput = question.throughputs.get(pool) or question.throughputs.get(EVERY)
    if throughput is None:
        raise InvalidInput(
            f"{pool} is a trace of requests, which does not say how many GPUs they take. Say what one "
            "replica serves in a second: --replica-throughput 10 for requests, or --replica-throughput "
            "5000tokens"
        )
    if rows.filter(pl.col("requests") > 0)[throughput.of].has_nulls():
        raise InvalidInput(
            f"{pool} does not count tokens throughout. Give its throughput in requests a second"
        )
    each = question.replica_gpus.get(pool) or question.replica_gpus.get(EVERY, 1)
    seconds = (pl.col("end_ms") - pl.col("start_ms")) / SECOND_MS
    replicas = pl.col(throughput.of).fill_null(0) / seconds / throughput.per_second
    if (most := rows.select(replicas.max()).item() * question.growth) > MAX_REPLICAS:
        raise InvalidInput(
            f"at {throughput.per_second:g} {throughput.of} a second for each replica, {pool} would need "
            f"{most:,.0f} replicas, and an endpoint has at most {MAX_REPLICAS:,}. Check --replica-throughput"
        )
    notes.assume(
        f"A replica of {pool} has {count_of(each, 'GPU')} and serves {throughput.per_second:,g} "
        f"{throughput.of} a second, as stated. The size of its pool is only as right as that figure."
    )
    return rows.select(
        *_KEPT,
        gpus=replicas.round(6).ceil() * each,
        kind=pl.lit("requests"),
        replica_gpus=pl.lit(each, pl.Int64),
        replicas=replicas,
    )
