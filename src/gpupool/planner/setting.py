"""The pool that a plan is for: its policy, its contracts, its nodes and its size today."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.priority import Priority
from gpupool.domain.specs.pool import PoolSpec, Team
from gpupool.domain.units import DEFAULT_NODE_GPUS
from gpupool.ledger.money.contracts import Contract
from gpupool.ledger.money.terms import terms_of
from gpupool.planner.evidence import Evidence
from gpupool.planner.history.assembly import History
from gpupool.planner.money import current
from gpupool.planner.notes import Notes
from gpupool.planner.question import EVERY, PlanQuestion


@dataclass(frozen=True, kw_only=True)
class Setting:
    """For one GPU type."""

    gpu_type: str
    node_gpus: int
    contracts: list[Contract]
    today_gpus: int | None
    given_nodes: int | None


def spec_of(evidence: Evidence, question: PlanQuestion, teams: Sequence[str]) -> PoolSpec:
    """The file's policy or else the ledger's, with the policy placing work and evicting."""
    spec = question.pool
    if spec is None:
        # What has run had its priority, so no team is held below any.
        known = {
            team: Team.model_construct(quota=evidence.quotas.get(team, 0), max_priority=Priority.SERVING)
            for team in (teams if evidence.quotas else ())
        }
        spec = PoolSpec().model_copy(update={"teams": known, "guarantees": evidence.guarantees})
    return spec.model_copy(
        update={"engine": "local", "eviction": spec.eviction.model_copy(update={"mode": "enforce"})}
    )


def settings_of(evidence: Evidence, history: History, question: PlanQuestion, notes: Notes) -> list[Setting]:
    gpu_types = history.gpu_types
    by_type: Mapping[str, Mapping[str, object]] = {
        "--size": question.sizes,
        "--node-gpus": question.node_gpus,
        "--price": question.prices,
        "--on-demand-price": question.on_demand_prices,
    }
    for flag, given in by_type.items():
        for name in sorted(given.keys() - {EVERY, *gpu_types}):
            raise InvalidInput(
                f"{flag} names the GPU type '{name}', which nothing used.{did_you_mean(name, gpu_types)}"
            )
    if EVERY in question.sizes and len(gpu_types) > 1:
        raise InvalidInput(f"GPU types are sized apart, so --size needs one, like --size {gpu_types[0]}=64")
    contracts = (list(terms_of(question.pool).contracts) if question.pool else []) or evidence.contracts
    for contract in contracts:
        if contract.end_ms > question.now_ms and not _is_for(contract, gpu_types):
            why = f"nothing used {contract.gpu_type} GPUs" if contract.gpu_type else "it has no gpu_type"
            notes.warn(f"there is no advice on commitment {contract.name}: {why}")
    return [
        _setting(
            name,
            [one for one in contracts if _is_for(one, gpu_types) == name],
            evidence,
            history,
            question,
            notes,
        )
        for name in gpu_types
    ]


def _is_for(contract: Contract, gpu_types: Sequence[str]) -> str | None:
    if contract.gpu_type is None:
        return gpu_types[0] if len(gpu_types) == 1 else None
    return contract.gpu_type if contract.gpu_type in gpu_types else None


def _setting(
    gpu_type: str,
    contracts: list[Contract],
    evidence: Evidence,
    history: History,
    question: PlanQuestion,
    notes: Notes,
) -> Setting:
    fleets = sorted((one for one in evidence.fleets if one.gpu_type == gpu_type), key=lambda one: -one.gpus)
    recorded = next((one.node_gpus for one in fleets if one.node_gpus), DEFAULT_NODE_GPUS)
    node_gpus = question.node_gpus.get(gpu_type, question.node_gpus.get(EVERY, recorded))
    size = question.sizes.get(gpu_type, question.sizes.get(EVERY))
    if size is not None and size % node_gpus:
        notes.warn(
            f"--size {size:,} is not whole nodes of {node_gpus}, so {size - size % -node_gpus:,} GPUs are "
            "replayed"
        )
    committed = sum(one.gpus for one in current(contracts, question.now_ms))
    in_fleets = (
        sum(one.gpus for one in fleets) if fleets and _is_all_in_ledgers(evidence, history, gpu_type) else 0
    )
    return Setting(
        gpu_type=gpu_type,
        node_gpus=node_gpus,
        contracts=contracts,
        today_gpus=committed or in_fleets or _capacity(history, gpu_type),
        given_nodes=None if size is None else -(-size // node_gpus),
    )


def _is_all_in_ledgers(evidence: Evidence, history: History, gpu_type: str) -> bool:
    """Otherwise their nodes are only a part of what there is today."""
    return all(
        evidence.sources[source].kind == "ledger"
        for rows in (history.runs, history.served)
        for source in rows.filter(pl.col("gpu_type") == gpu_type)["source"].unique()
    )


def _capacity(history: History, gpu_type: str) -> int | None:
    """Known only if every pool is a table of demand that gives it."""
    rows = history.served.filter(pl.col("gpu_type") == gpu_type).sort("start_ms")
    last = rows.group_by("pool", "team", "project").agg(pl.col("capacity_gpus").last())["capacity_gpus"]
    return None if gpu_type in history.runs["gpu_type"] or last.has_nulls() else round(last.sum()) or None
