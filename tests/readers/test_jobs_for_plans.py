"""What a plan takes from jobs and demand, beyond what a usage report does."""

from pathlib import Path

import polars as pl
import pytest

from gpupool.domain.units import HOUR_MS
from gpupool.readers.jobs.vocabulary import PLAN_NAMES
from gpupool.readers.other_tables import FAULT_NAMES, REQUEST_NAMES
from gpupool.readers.sacct_command import EVENTS_COMMAND
from tests.readers.reading import HEADER, gpu_hours, sacct, warns

WAIT_MS = pl.col("start_ms") - pl.col("submit_ms")
PENDING = {"State": "PENDING", "Start": "Unknown", "End": "Unknown", "Elapsed": "00:00:00", "AllocTRES": ""}


def test_a_slurm_job_waits_from_when_it_is_eligible(history):
    jobs = [
        {"Eligible": "2026-03-02T09:30:00", "QOS": "high", "Timelimit": "1-00:00:00", "NNodes": "2"},
        {"JobID": "2", "Eligible": "Unknown", "Timelimit": "UNLIMITED", "AllocTRES": "gres/gpu=8,node=4"},
    ]
    runs = history.read(sacct(*jobs, header=f"Eligible|QOS|Timelimit|NNodes|{HEADER}")).runs
    assert runs.select(WAIT_MS, "line", "nodes", "priority", "time_limit_ms", "has_start").rows() == [
        (HOUR_MS // 2, 2, 2, "high", 24 * HOUR_MS, True),
        (HOUR_MS, 3, 4, None, None, True),
    ]
    assert runs.select("pool", "team", "project").unique().rows() == [("a", None, "llm")]


def test_a_requeued_job_is_one_job_and_an_array_several(history):
    again = {"Submit": "2026-03-02T12:00:00", "Start": "2026-03-02T13:00:00", "End": "2026-03-02T15:00:00"}
    export = sacct({"State": "PREEMPTED"}, again, {"JobID": "4_0"}, {"JobID": "4_1"})
    runs = history.read(export, export).runs
    assert runs["lost_to"].to_list() == ["eviction", None, None, None]
    assert runs["job"].rle_id().to_list() == [0, 0, 1, 2]


def test_of_two_exports_the_one_that_says_more_is_kept(history):
    assert history.read(sacct({}), sacct({"QOS": "low"}, header=f"QOS|{HEADER}")).runs["priority"][0] == "low"


def test_two_types_share_a_jobs_nodes(history):
    runs = history.read(sacct({"AllocTRES": "gres/gpu:a100=8,gres/gpu:h100=16,gres/gpu=24,node=3"})).runs
    assert sorted(runs.select("gpu_type", "gpus", "nodes").rows()) == [("a100", 8, 1), ("h100", 16, 2)]


def test_pending_jobs_are_counted_and_left_out(history):
    array, of_cpus = PENDING | {"JobID": "3_[1-4,9%2]"}, PENDING | {"JobID": "4", "ReqTRES": "cpu=1"}
    export = sacct({}, PENDING | {"JobID": "2"}, array, of_cpus, header=f"ReqTRES|{HEADER}")
    evidence = history.read(export)
    assert evidence.runs.height == 1
    assert warns(evidence, "a.txt:3: left out 6 jobs still pending")
    assert warns(evidence, "skipped 1 job without GPUs")
    assert warns(history.read(export, sacct({"JobID": "2"})), "a.txt:4: left out 5 jobs still pending")


@pytest.mark.parametrize(
    "table",
    [
        "gpus,submit,start,end\n1,0,10,20\n8,5,,\n",
        "gpus,submit,end,state\n1,0,20,done\n8,5,,Queued\n",
    ],
)
def test_a_table_has_pending_jobs_too(history, table):
    evidence = history.read(table)
    assert (evidence.runs["gpus"].to_list(), warns(evidence, ":3: left out 1 job still pending")) == (
        [1],
        True,
    )


def test_a_submission_stands_in_for_the_start(history):
    runs = history.read("submit,duration,gpus\n60,30,1\n", "submit,end,duration,gpus\n60,100,30,1\n").runs
    assert runs.select("submit_ms", "start_ms", "has_start", "job").rows() == [
        (60_000, 60_000, False, None),
        (60_000, 70_000, True, None),
    ]


def test_a_submission_after_the_start_is_no_negative_wait(history):
    evidence = history.read("submit,start,end,gpus\n50,10,90,1\n")
    assert (evidence.runs["submit_ms"][0], warns(evidence, ":2: took 1 job with a submission")) == (
        10_000,
        True,
    )


@pytest.mark.parametrize(
    ("name", "cell", "hours"),
    [
        ("time_limit", "120", 2),
        ("Time limit (h)", "2", 2),
        ("time_limit", "2h", 2),
        ("time_limit_s", "none", None),
    ],
)
def test_a_tables_time_limit(history, name, cell, hours):
    evidence = history.read(f"start,end,gpus,{name}\n1,2,1,{cell}\n")
    assert evidence.runs["time_limit_ms"][0] == (hours and hours * HOUR_MS)
    assert warns(evidence, "as minutes") == (cell == "120")


def test_a_row_for_each_node_is_one_job(history):
    evidence = history.read(
        "id,node,gpus,start,end\n1,n1,8,0,3600\n1,n2,8,0,3600\n1,n3,8,7200,9000\n"
        "2,n1,4,0,3600\n2,n2,4,0,1800\n2,n3,4,1800,3600\n3,n[1-2],2,0,60\n"
    )
    assert evidence.runs.select("line", "gpus", "nodes").rows() == [
        (2, 16, 2),
        (4, 8, 1),
        (5, 8, 2),
        (8, 2, None),
    ]
    assert warns(evidence, ":5: the nodes of 1 run start or end apart")


def test_the_pool_is_the_column_or_the_team_or_the_file(history):
    table = "pool,team,gpus,start,end\nbig,ml,1,1,2\n,ml,1,1,2\n,,1,1,2\n"
    assert history.read(table).runs["pool"].to_list() == ["big", "ml", "a"]


def test_backward_jobs_are_reported_with_their_line(history):
    assert history.refusal("start,duration,gpus\n5,9,1\n5,-9,1\n").startswith("a.txt:3: duration is '-9'")
    assert history.refusal("start,end,gpus\n5,4,1\n").startswith("a.txt:2: end is '4', which is before")
    assert warns(history.read(sacct({}, {"JobID": "2", "End": "2026-03-02T09:59:00"})), ":3: skipped 1 job")


def test_an_odd_number_of_nodes_is_unknown(history, folder):
    table = "start,end,gpus,nodes\n0,3600,8,n1 n2\n"
    evidence = history.read(table)
    assert (evidence.runs["nodes"][0], warns(evidence, ":2: nodes is no count in 1 row")) == (None, True)
    assert gpu_hours(evidence) == gpu_hours(folder.read(table))


def test_demand_keeps_its_zeros_and_empty_cells(history):
    evidence = history.read("time,used_gpus,pending_gpus,total_gpus\n0,4,0,8\n60,0,2,8\n120,,,unlimited\n")
    assert evidence.demand.select("gpus", "waiting_gpus", "capacity_gpus", "line").rows() == [
        (4, 0, 8, 2),
        (0, 2, 8, 3),
        (None, None, None, 4),
    ]
    assert evidence.sources[0][1:] == ("demand", (0, 180_000))


def test_the_only_column_of_gpus_is_no_capacity(history):
    demand = history.read("time,total_gpus\n0,4\n60,2\n").demand
    assert demand.select("gpus", "capacity_gpus").rows() == [(4, None), (2, None)]


def test_any_mix_of_files_names_its_sources(history):
    evidence = history.read(
        "time,requests_per_s\n0,1\n60,2\n",
        "start,end,gpus\n",
        "node,start,end\nn1,2026-03-02,2026-03-03\n",
        sacct({}),
        "time,gpus\n0,1\n60,2\n",
        "time,requests\n",
        "node,start,end\n",
    )
    kinds = [(source.kind, source.span is not None) for source in evidence.sources]
    assert kinds[:5] == [
        ("requests", True),
        ("jobs", False),
        ("faults", True),
        ("jobs", True),
        ("demand", True),
    ]
    assert kinds[5:] == [("requests", False), ("faults", False)]
    frames = evidence.requests, evidence.faults, evidence.runs, evidence.demand
    assert [set(frame["source"]) for frame in frames] == [{0}, {2}, {3}, {4}]


def test_the_manual_has_every_key_and_the_command_for_events():
    manual = (Path(__file__).parents[2] / "docs/files.md").read_text()
    assert [key for key in (*PLAN_NAMES, *REQUEST_NAMES, *FAULT_NAMES) if f"`{key}`" not in manual] == []
    assert EVENTS_COMMAND in manual
