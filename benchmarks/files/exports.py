"""Seeded sacct exports of a busy GPU cluster, and a gzip bomb."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from gpupool.readers.sacct_command import SACCT_COMMAND

COLUMNS = SACCT_COMMAND.split("--format=")[1].split()[0].split(",")
_FIRST_SECOND = 1_767_225_600
_SECONDS_A_MILLION_JOBS = 30 * 86_400
_JOBS_AT_ONCE = 250_000
_STATES = {"COMPLETED": 0.72, "FAILED": 0.12, "CANCELLED by 5012": 0.08, "TIMEOUT": 0.06, "PREEMPTED": 0.02}


@dataclass(frozen=True)
class Form:
    name: str
    epoch: bool
    steps: bool


RECOMMENDED = Form("the help's command", epoch=True, steps=False)
FORMS = (RECOMMENDED, Form("ISO times", epoch=False, steps=False), Form("ISO times and steps", False, True))


def write_export(path: Path, rows: int, form: Form, seed: int = 1) -> None:
    """Four jobs in five hold GPUs. Preempted jobs run again, and a few names hold the separator."""
    random, first_job, left = np.random.default_rng(seed), 0, rows
    with path.open("wb") as file:
        while left:
            table = _as_written(_jobs(random, first_job), form).head(left)
            table.write_csv(file, include_header=not first_job, separator="|", quote_style="never")
            first_job, left = first_job + _JOBS_AT_ONCE, left - table.height


def write_bomb(path: Path, gibibytes: int) -> None:
    """A real header, and then one row over and over."""
    row = b"c|1|ana|llm|COMPLETED|1767225600|1767225600|1767225660|60|00:00:00|60|cpu=1,gres/gpu=1|job\n"
    packed = gzip.compress(row * (2**26 // len(row)))
    path.write_bytes(gzip.compress("|".join(COLUMNS).encode() + b"\n") + packed * 16 * gibibytes)


def _jobs(random: np.random.Generator, first: int) -> pl.DataFrame:
    count = _JOBS_AT_ONCE
    number = np.arange(first, first + count)
    jobs = pl.DataFrame(
        {
            "number": number + 1_000_000,
            "user": random.zipf(1.3, count) % 600,
            "State": random.choice(list(_STATES), count, p=list(_STATES.values())),
            "Submit": _FIRST_SECOND + number * _SECONDS_A_MILLION_JOBS // 1_000_000,
            "wait": random.lognormal(4, 2, count).clip(0, 86_400).astype(int),
            "ElapsedRaw": random.lognormal(6.5, 2, count).clip(1, 259_200).astype(int),
            "gpus": random.choice([0, 1, 2, 4, 8, 16, 64], count, p=[0.2, 0.5, 0.1, 0.08, 0.09, 0.02, 0.01]),
            "type": random.choice(["a100", "h100", "l40s"], count),
            "cpus": random.choice([1, 2, 4, 6, 8, 12, 16, 24, 32, 64], count),
            "memory": random.choice([4, 8, 16, 24, 32, 48, 64, 96, 100, 128, 200, 256, 400, 512], count),
            "name": random.integers(0, 50_000, count),
        }
    ).with_columns(Start=pl.col("Submit") + pl.col("wait"))
    jobs = jobs.with_columns(End=pl.col("Start") + pl.col("ElapsedRaw"))
    again = jobs.filter(State="PREEMPTED").with_columns(
        State=pl.lit("COMPLETED"),
        Submit="End",
        Start=pl.col("End") + 120,
        End=pl.col("End") + 120 + pl.col("ElapsedRaw"),
    )
    return pl.concat([jobs, again]).sort("Submit", maintain_order=True)


def _as_written(jobs: pl.DataFrame, form: Form) -> pl.DataFrame:
    gpus = pl.when(pl.col("gpus") > 0).then(pl.format("gres/gpu:{}={},gres/gpu={},", "type", "gpus", "gpus"))
    nodes = (pl.col("gpus") // 8).clip(1)
    table = jobs.with_columns(
        Cluster=pl.lit("aurora"),
        JobID=pl.col("number").cast(pl.String),
        User=pl.format("user{}", "user"),
        Account=pl.format("project-{}", pl.col("user") % 60),
        Suspended=pl.lit("00:00:00"),
        TimelimitRaw=pl.lit("4320"),
        AllocTRES=pl.format(
            "billing={},cpu={},{}mem={}G,node={}", "cpus", "cpus", gpus.fill_null(""), "memory", nodes
        ),
        JobName=pl.format(
            "train{}{}", pl.when(pl.col("name") < 5).then(pl.lit("|")).otherwise(pl.lit("-")), "name"
        ),
    ).select(COLUMNS)
    if not form.epoch:
        times = pl.col("Submit", "Start", "End")
        table = table.with_columns((times * 1000).cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%dT%H:%M:%S"))
    if not form.steps:
        return table
    table, nothing = table.with_row_index(), pl.lit(None, pl.String)
    steps = [
        table.with_columns(
            JobID=pl.col("JobID") + f".{step}", JobName=pl.lit(step), User=nothing, TimelimitRaw=nothing
        )
        for step in ("batch", "extern")
    ]
    return pl.concat([table, *steps]).sort("index", maintain_order=True).drop("index")
