"""`top`, /metrics and the warnings."""

from dataclasses import replace

import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families

from gpupool.control.telemetry.metrics import exposition
from gpupool.domain.node import NodeState
from gpupool.domain.role import Caller, Role
from gpupool.reports.top import summary, top_lines
from tests.telemetry.rig import BUSY, NO_DATA, MeasuredWorld, process

POLICY = {
    "teams": {
        "research": {"projects": ["llm"], "members": ["ben"], "quota": 2},
        "product": {"projects": ["chat"], "members": ["ana"]},
    },
    "guarantees": {"prod": {"project": "chat", "gpus": 1}},
    "commitments": {"year": {"gpus": 6, "start": "2026-01-01", "end": "2027-01-01"}},
}


@pytest.fixture
def world():
    world = MeasuredWorld(gpus=6, policy=POLICY)
    for name in ("train", "sleep", "blind"):
        world.job(name, project="llm")
    world.job("wide", project="llm", gpus=4)
    world.doing = {("n0", 1): BUSY | {"processes": (process(is_traced=False),)}, ("n0", 3): NO_DATA}
    world.measure(120)
    return world


def scrape(world):
    families = text_string_to_metric_families(
        exposition(world.pool, world.telemetry, world.plane.traffic).decode()
    )
    return [sample for family in families for sample in family.samples]


def values(samples, name, label):
    return {one.labels[label]: one.value for one in samples if one.name == f"gpupool_{name}"}


def test_each_gpu_has_one_state_and_a_held_one_without_a_process_is_idle(world):
    snapshot = world.gpus()
    assert [(gpu.state, gpu.workload, gpu.utilization, gpu.idle_seconds) for gpu in snapshot.gpus] == [
        ("standby", None, 0, None),
        ("busy", "train", 0.8, None),
        ("idle", "sleep", 0, 120),
        ("unmeasured", "blind", None, None),
        *[("free", None, 0, None)] * 2,
    ]
    assert summary(snapshot).plain == (
        "6 GPUs: 1 busy, 1 held and idle, 1 unmeasured, 1 on standby, 2 free; 0.80 kW on 5 of them"
    )
    assert [gpu.workload for gpu in world.gpus(only_idle=True).gpus] == ["sleep"]
    few = world.gpus(limit=2)
    assert ([gpu.workload for gpu in few.gpus], few.left_out, few.total) == (["sleep", "blind"], 4, 6)


def test_stale_readings_are_unknown_and_warned_of(world):
    world.advance(40_000)
    snapshot = world.gpus()
    assert (snapshot.states["unmeasured"], snapshot.power_w) == (3, None)
    assert {(gpu.utilization, gpu.power_w, gpu.age_seconds) for gpu in snapshot.gpus} == {(None, None, 40)}
    assert snapshot.warnings == ["node n0: GPU readings have stopped, so its hours are unmeasured"]
    samples = scrape(world)
    assert not [one for one in samples if one.name.startswith(("gpupool_gpu_", "gpupool_guarantee_stranger"))]
    assert values(samples, "unread_gpus", "node") == {"n0": 6}


def test_nodes_with_the_same_trouble_share_a_warning():
    world = MeasuredWorld(nodes=5)
    world.advance(10_000)
    for node in world.pool.nodes:
        hung = msgspec.structs.replace(world.reading(node, 10), gpus=(), problem="the driver\x1b hangs")
        world.telemetry.sink.take(node, [hung], False)
    assert world.telemetry.warnings() == ["nodes n0, n1, n2 and 2 more: no GPU readings: the driver  hangs"]


def test_a_wrong_clock_is_warned_of():
    world = MeasuredWorld()
    (reading,) = world.buffer(10)
    ahead = msgspec.structs.replace(
        reading, start_ms=reading.start_ms + 300_000, end_ms=reading.end_ms + 300_000
    )
    world.telemetry.sink.take("n0", [ahead], False)
    assert "the clock is about 5m ahead" in world.telemetry.warnings()[0]


def test_gpus_of_a_failed_node_are_down():
    world = MeasuredWorld(nodes=2)
    world.engine.nodes["n1"] = replace(world.engine.nodes["n1"], state=NodeState.DOWN)
    world.settle()
    assert [gpu.state for gpu in world.gpus().gpus] == ["free", "free", "down", "down"]


@pytest.mark.parametrize(
    ("caller", "seen"),
    [
        (Caller("root", Role.ADMIN), [0, 1, 2, 3, 4, 5]),
        (Caller("ben", Role.MEMBER), [1, 2, 3]),
        (Caller("ana", Role.MEMBER), [0]),
        (Caller("ben", Role.VIEWER), []),
    ],
)
def test_processes_are_only_for_those_who_may_act_on_the_project(world, caller, seen):
    assert [gpu.index for gpu in world.gpus(caller).gpus if gpu.processes is not None] == seen


def test_metrics_come_from_one_snapshot_and_leave_out_what_is_unknown(world):
    samples = scrape(world)
    assert values(samples, "gpus", "state") == world.gpus().states
    assert values(samples, "gpu_utilization_ratio", "gpu") == {"0": 0, "1": 0.8, "2": 0, "4": 0, "5": 0}
    assert values(samples, "gpu_temperature_celsius", "gpu") == {}
    (idle,) = [one for one in samples if one.name == "gpupool_gpu_idle_seconds"]
    assert (idle.value, idle.labels) == (
        120,
        {
            "node": "n0",
            "gpu": "2",
            "uuid": "n0/2",
            "gpu_type": "h100",
            "project": "llm",
            "team": "research",
            "workload": "sleep",
        },
    )
    assert values(samples, "waiting_gpus", "team") == {"research": 4}
    assert values(samples, "team_borrowed_gpus", "team") == {"research": 1, "product": 0}
    assert values(samples, "team_limit_gpus", "team") == {}
    assert values(samples, "guarantee_stranger_gpus", "guarantee") == {"prod": 0}
    assert values(samples, "commitment_end_timestamp_seconds", "commitment") == {"year": 1_798_761_600}


def test_names_stay_text(world):
    name = '=1+1 [red]<b>"x"\\\n\x1b[2J'
    job_id = world.show("sleep").id
    world.pool.workloads[job_id] = replace(world.pool.workloads[job_id], name=name)
    assert values(scrape(world), "gpu_idle_seconds", "workload") == {name: 120}
    assert '=1+1 [red]<b>"x"\\\\n\\x1b[2J' in top_lines(world.gpus(), None)[3].plain


@pytest.mark.parametrize("width", [60, 80, 120, 160])
def test_the_table_fits_the_terminal_and_keeps_what_matters(world, width):
    snapshot = world.gpus()
    long = {"node": "a-very-long-cluster-name-gpu-node-0042", "workload": "模型" * 30, "workload_id": "x"}
    lines = top_lines(replace(snapshot, gpus=[replace(gpu, **long) for gpu in snapshot.gpus]), width)
    assert max(line.cell_len for line in lines) <= width
    assert all(word in lines[3].plain for word in ("0042", "idle 2m", "模型", "0%"))
    assert "unknown" in lines[4].plain
