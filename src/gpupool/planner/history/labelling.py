"""Gives every row a team and a GPU type, and says which separate pool it belongs to."""

from dataclasses import replace

import polars as pl

from gpupool.domain.names import DEFAULT_TEAM, UNTYPED
from gpupool.domain.specs.pool import PoolSpec
from gpupool.ledger.record.attribution import attribute
from gpupool.planner.evidence import Evidence
from gpupool.planner.notes import Notes, listed
from gpupool.planner.question import PlanQuestion, SplitKey

_MOST_PROJECTS = 100
"""That are sized apart unasked."""


def label(evidence: Evidence, question: PlanQuestion, notes: Notes) -> tuple[Evidence, SplitKey]:
    """Rows gain `apart`, the name of their separate pool. Without a team, the project or pool is one."""
    tables = [
        _with_teams(rows, question.pool) for rows in (evidence.runs, evidence.demand, evidence.requests)
    ]
    labels = pl.concat(rows.select("pool", "team", "project", "gpu_type").unique() for rows in tables)
    split_by = question.split_by or _split(labels, notes)
    apart = {"pool": ["pool"], "team": ["team", "project", "pool"], "project": ["project", "team", "pool"]}
    gpu_type = _missing_type(labels["gpu_type"], evidence, question, notes)
    runs, demand, requests = (
        rows.with_columns(
            pl.col("gpu_type").fill_null(gpu_type),
            team=pl.coalesce(apart["team"]),
            apart=pl.coalesce(apart[split_by]),
        )
        for rows in tables
    )
    return replace(evidence, runs=runs, demand=demand, requests=requests), split_by


def _with_teams(rows: pl.DataFrame, spec: PoolSpec | None) -> pl.DataFrame:
    if spec is None or not spec.teams:
        return rows
    account = pl.coalesce("project", "pool")
    teams = {name: attribute(spec, name, "").team for name in rows.select(account.unique()).to_series()}
    known = {name: team for name, team in teams.items() if team != DEFAULT_TEAM}
    found = account.replace_strict(known, default=None, return_dtype=pl.String)
    return rows.with_columns(pl.col("team").fill_null(found))


def _split(labels: pl.DataFrame, notes: Notes) -> SplitKey:
    if labels["pool"].n_unique() > 1:
        return "pool"
    keys: list[SplitKey] = ["team", "project"]
    for key in keys:
        if (count := labels[key].drop_nulls().n_unique()) > 1 and (key == "team" or count <= _MOST_PROJECTS):
            notes.assume(
                f"The history is of one pool already. Separate pools are what its {key}s would need apart."
            )
            return key
    hint = " `--by project` compares it with a pool for each project" * (labels["project"].n_unique() > 1)
    notes.warn(f"the history is of one pool, so there is nothing to share it with.{hint}".rstrip("."))
    return "pool"


def _missing_type(written: pl.Series, evidence: Evidence, question: PlanQuestion, notes: Notes) -> str:
    if question.gpu_type or not written.has_nulls():
        return question.gpu_type or UNTYPED
    known = set(written.drop_nulls()) or (question.pool.named_types if question.pool else set())
    known = known or {one.gpu_type for one in evidence.contracts if one.gpu_type}
    if len(known) == 1:
        (only,) = known
        notes.assume(f"GPUs of no stated type are {only}, the only type that is named.")
        return only
    if known:
        notes.warn(
            f"some rows give no GPU type, and are sized apart from {listed(sorted(known))}, as '{UNTYPED}'. "
            "--gpu-type says which they are"
        )
    return UNTYPED
