"""A pool's own record, as what a plan is made from."""

import gzip
from dataclasses import replace

import msgspec
import polars as pl
import pytest

from gpupool.control.books import accounting
from gpupool.domain.errors import InvalidInput
from gpupool.domain.node import NodeState
from gpupool.domain.units import HOUR_MS
from gpupool.ledger.periods import Period
from gpupool.ledger.record.facts import LossFact, NodeFact
from gpupool.planner.evidence import DEMAND, FAULTS, RUNS
from gpupool.readers.evidence_files import evidence_of_export
from gpupool.readers.export_evidence import evidence_of_books
from tests.ledger.builders import books_of, node, run
from tests.readers.reading import gpu_hours, sacct, warns
from tests.simulation.world import BEGINNING_MS, World, make_nodes

POLICY = {
    "kind": "pool",
    "commitments": {"year": {"gpus": 8, "start": "2026-01-01", "end": "2027-01-01"}},
    "teams": {"research": {"projects": ["llm", "chat"], "quota": 2, "max_priority": "serving"}},
    "guarantees": {"prod": {"project": "chat", "gpus": 2, "block": 2}},
}


@pytest.fixture(scope="module")
def world():
    """A gang is evicted, runs again, and loses a node."""
    world = World(make_nodes(2, 4), POLICY)
    world.endpoint("chat", project="chat", guarantee="prod", gpus=2, replicas={"min": 1, "max": 1})
    world.job("gang", project="llm", nodes=2, gpus=2, priority="low", save_s=None, grace="0s")
    world.advance(HOUR_MS)
    world.job("urgent", project="llm", gpus=4, priority="high", work_s=3600)
    world.advance(2 * HOUR_MS)
    world.engine.set_node("n1", NodeState.DOWN)
    world.advance(HOUR_MS)
    return world


def test_a_pools_own_record(world):
    evidence = evidence_of_export(accounting.export(world.pool), "the pool")
    runs, demand, faults = evidence.runs, evidence.demand, evidence.faults
    assert (runs.schema, demand.schema, faults.schema) == (RUNS, DEMAND, FAULTS)
    assert evidence.sources == [("the pool", "ledger", (BEGINNING_MS, world.now_ms))]
    assert runs.select("job", "gpus", "nodes", "priority", "lost_to", "team").rows() == [
        (0, 4, 2, "low", "eviction", "research"),
        (1, 4, 1, "high", None, "research"),
        (0, 4, 2, "low", "fault", "research"),
    ]
    assert (runs["submit_ms"] <= runs["start_ms"]).all()
    assert demand.select("gpus", "replica_gpus", "guarantee", "end_ms").rows() == [
        (2, 2, "prod", world.now_ms)
    ]
    served = (demand["gpus"] * (demand["end_ms"] - demand["start_ms"])).sum() / HOUR_MS
    assert gpu_hours(evidence) + served == pytest.approx(world.usage().gpu_hours["used"], abs=0.01)
    outages = [(one.node, one.start_ms, one.end_ms, one.gpus) for one in evidence.outages]
    assert outages == [("n1", BEGINNING_MS + 3 * HOUR_MS, None, 4)]
    assert evidence.fleets == [(0, "default", "h100", 2, 8, 4, 8 * HOUR_MS)]
    prod = evidence.guarantees["prod"]
    assert (prod.project, prod.gpus, prod.gpu_type, prod.block) == ("chat", 2, "h100", 2)
    assert ([one.name for one in evidence.contracts], evidence.quotas) == (["year"], {"research": 2})


def test_exports_go_with_tables_and_with_each_other(world, history):
    export = accounting.export(world.pool)
    other = gzip.decompress(export).replace(f'"founded_ms":{BEGINNING_MS}'.encode(), b'"founded_ms":1')
    evidence = history.read(export, sacct({}), export, other)
    assert [(source.name[-5:], source.kind) for source in evidence.sources] == [
        ("b.txt", "jobs"),
        ("a.txt", "ledger"),
        ("d.txt", "ledger"),
    ]
    assert evidence.runs["source"].to_list() == [0, 1, 1, 1, 2, 2, 2]
    assert warns(evidence, "c.txt is left out")
    assert (len(evidence.guarantees), evidence.quotas) == (2, {"research": {"h100": 4}})
    assert set(evidence.demand["guarantee"]) == set(evidence.guarantees)


def test_a_clusters_record_ends_where_its_accounting_does():
    books = books_of(
        ("node/n", node(), 0, None),
        ("run/sacct/7-100", run("g0", submitted_ms=1), 1, 2),
        ("run/sacct/8-100", run("g1", submitted_ms=1), 1, 3),
        ("run/sacct/7-200", run("far/?", submitted_ms=2), 3, None),
        ("loss/own-run", LossFact(1, "h100", "work", "llm", "research", "user", "eviction"), 1, 2),
        until_h=9,
    )
    frame = replace(books.header.frame, accounted=Period(0, 5 * HOUR_MS))
    evidence = evidence_of_books(
        replace(books, header=msgspec.structs.replace(books.header, frame=frame)), "x"
    )
    assert evidence.runs.select("job", pl.col("end_ms") // HOUR_MS, "lost_to").rows() == [
        (0, 2, "eviction"),
        (1, 3, None),
        (0, 5, None),
    ]
    assert (evidence.sources[0].span, warns(evidence, "behind at the export")) == ((0, 5 * HOUR_MS), True)


def test_a_node_that_stays_down_has_one_fault_and_unwatched_time_is_not_on_record():
    conditions = [("unknown", 0), ("up", 1), ("down", 2), ("down", 3), ("up", 5)]
    held = [("node/n", NodeFact(("g0",), "h100", one, True), hour, None) for one, hour in conditions]
    evidence = evidence_of_books(books_of(*held, until_h=9), "x")
    assert [(one.start_ms, one.end_ms) for one in evidence.outages] == [(2 * HOUR_MS, 5 * HOUR_MS)]
    assert (evidence.fleets[0].node_ms, evidence.is_virtual) == (8 * HOUR_MS, True)


def test_a_damaged_export_is_refused_by_its_name(world):
    with pytest.raises(InvalidInput, match=r"the pool:\d+: this export is damaged"):
        evidence_of_export(accounting.export(world.pool)[:-30], "the pool")
