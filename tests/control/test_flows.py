"""Arrays and dependencies, in the real control plane over a simulated engine."""

from collections import Counter

import pytest

from gpupool.control.flows.arrays import MOST_WAITING
from gpupool.domain.errors import Conflict, InvalidInput
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.simulation.fleet import ClusterFleet, LocalFleet
from tests.simulation.world import ADMIN, Crash, World, make_nodes


def counts(world, name):
    tasks = world.show(name).tasks
    return tasks.waiting, tasks.running, tasks.succeeded, tasks.failed


def successes(world):
    return Counter(event.subject for event in world.events("succeeded"))


@pytest.mark.parametrize("kind", [LocalFleet, ClusterFleet])
def test_an_array_keeps_to_its_limit_and_its_order(kind):
    world = kind(make_nodes(1, 8), {})
    world.job("sweep", array="5-14", max_parallel=3, work_s=60)
    world.advance(10_000)
    assert counts(world, "sweep") == (7, 3, 0, 0)
    assert (world.show("sweep").state, world.show("sweep").reason) == ("running", "of 10 tasks, 3 running")
    launch = world.pool.workloads[world.show("sweep+6").id].inherited_env
    assert (launch["GPUPOOL_ARRAY_INDEX"], launch["GPUPOOL_ARRAY_SIZE"]) == ("6", "10")
    world.advance(HOUR_MS)
    assert (world.show("sweep").state, world.show("sweep").exit_code, counts(world, "sweep")) == (
        "succeeded",
        0,
        (0, 0, 10, 0),
    )
    assert [event.subject for event in world.events("started")] == [
        f"sweep+{index}" for index in range(5, 15)
    ]
    assert world.verify().passed


def test_a_huge_array_holds_few_records_and_a_stop_ends_all_of_it():
    world = World(make_nodes(1, 4))
    world.job("huge", array=100_000)
    assert len(world.pool.workloads) == 1 + 4 + MOST_WAITING
    world.plane.stop(ADMIN, "huge")
    assert world.show("huge").state == "stopping"
    world.advance(MINUTE_MS)
    assert (world.show("huge").state, world.pool.workloads, world.pool.array_ids) == ("stopped", {}, {})


def test_each_task_succeeds_once_through_evictions_and_crashes():
    world = World(make_nodes(2, 4))
    world.job("batch", array=150, priority="low", work_s=20)
    steps = iter(range(10**9))

    def crash_now_and_then(step):
        if next(steps) % 37 == 0:
            raise Crash

    for turn in range(400):
        world.interrupt = crash_now_and_then
        try:
            if turn % 20 == 5:
                world.job(f"urgent-{turn}", priority="high", gpus=4, work_s=10)
            world.advance(5000)
        except Crash:
            world.restart()
    world.interrupt = lambda step: None
    world.advance(HOUR_MS)
    assert len(world.events("evicted")) > 10
    assert {name: count for name, count in successes(world).items() if "+" in name} == {
        f"batch+{index}": 1 for index in range(150)
    }
    assert world.show("batch").state == "succeeded"


def test_a_restart_runs_only_the_tasks_that_did_not_succeed():
    world = World(make_nodes(1, 8))
    world.job("batch", array=5, work_s=60)
    world.plane.stop(ADMIN, "batch+1"), world.plane.stop(ADMIN, "batch+3")
    with pytest.raises(Conflict, match="is live"):
        world.plane.restart(ADMIN, "batch")
    world.advance(HOUR_MS)
    ended = world.show("batch")
    assert (ended.state, ended.reason_code, counts(world, "batch")) == (
        "failed",
        "tasks_failed",
        (0, 0, 3, 2),
    )
    assert ended.reason == "2 of its 5 tasks did not succeed, last batch+3: stopped by owner"
    with pytest.raises(Conflict, match="is a task"):
        world.plane.restart(ADMIN, "batch+1")
    world.plane.restart(ADMIN, "batch")
    assert counts(world, "batch") == (0, 2, 3, 0)
    world.advance(HOUR_MS)
    assert successes(world) == {"batch": 1} | {f"batch+{index}": 1 for index in range(5)}
    assert [run.attempt for run in world.show("batch+1").runs] == [1, 2]


def test_a_chain_runs_in_order_and_holds_no_gpu_meanwhile():
    world = World(make_nodes(1, 8))
    world.job("prepare", work_s=2)
    world.endpoint("model")
    world.job("score", array=2, after=["prepare", "model"], work_s=60)
    world.job("sum", after="score", work_s=60)
    assert (world.show("sum").reason_code, world.show("sum").reason) == (
        "dependency",
        "it waits for score to succeed",
    )
    assert world.show("score").reason == "it waits for prepare to succeed, model to be ready"
    assert len(world.pool.state.holdings) == 2
    world.restart()
    world.advance(HOUR_MS)
    ready, runs = (
        world.events("ready")[0].time,
        {name: world.show(name) for name in ("prepare", "score+0", "score+1", "sum")},
    )
    assert runs["score+0"].started_at >= ready > runs["prepare"].ended_at
    assert runs["sum"].started_at >= runs["score+1"].ended_at
    assert runs["sum"].state == "succeeded"


def test_a_failure_goes_down_the_chain_but_after_any_runs():
    world = World(make_nodes(1, 8))
    world.job("job-0", work_s=60, exit_code=1)
    for number in range(1, 60):
        world.job(f"job-{number}", after=f"job-{number - 1}", work_s=1)
    world.job("clean-up", after_any="job-59", work_s=1)
    world.advance(2 * MINUTE_MS)
    assert Counter(world.states().values()) == {"failed": 60, "succeeded": 1}
    assert world.show("job-1").reason == "it was to run after 'job-0', which failed"
    with pytest.raises(Conflict, match="could never start: 'job-0' has failed"):
        world.plane.restart(ADMIN, "job-1")
    world.plane.restart(ADMIN, "job-0"), world.plane.restart(ADMIN, "job-1")
    assert world.show("job-1").reason_code == "dependency"


def test_a_nodes_fault_takes_back_a_tasks_failure_and_what_followed():
    world = LocalFleet(make_nodes(2, 8), {})
    world.job("batch", array=1, work_s=600, exit_code=1)
    world.job("sum", after="batch", work_s=1), world.job("report", after="sum", work_s=1)
    node = world.show("batch+0").runs[0].placements[0].node
    world.engine.live[0].finishes_ms = world.now_ms + 1
    world.advance(5000)
    assert set(world.states().values()) == {"failed"}
    world.fail(node, "xid-79")
    world.advance(MINUTE_MS)
    assert world.states() == {"batch": "running", "batch+0": "running", "sum": "waiting", "report": "waiting"}
    assert counts(world, "batch") == (0, 1, 0, 0)


@pytest.mark.parametrize(
    ("keys", "field", "cause"),
    [
        ({"array": 0}, "array", "1 to 100,000 tasks"),
        ({"array": "9-1"}, "array", "makes 0"),
        ({"array": "1,2"}, "array", "like 1-100"),
        ({"max_parallel": 2}, "max_parallel", "Add `array`"),
        ({"after": "job"}, "after", "a dependency cycle"),
        ({"after_any": ["prepar"]}, "after_any", "Did you mean 'prepare'"),
        ({"after": "prepare", "project": "other"}, "after", "project 'other' has no"),
    ],
)
def test_what_could_never_run_is_refused(keys, field, cause):
    world = World(make_nodes(1, 8))
    world.job("prepare")
    with pytest.raises(InvalidInput, match=cause) as refusal:
        world.job("job", **keys)
    assert (refusal.value.field[0], list(world.states())) == (field, ["prepare"])


def test_a_restart_keeps_what_its_names_meant():
    world = World(make_nodes(1, 2))
    world.job("prep", work_s=1), world.job("train", work_s=1, exit_code=1, after="prep")
    world.advance(MINUTE_MS)
    world.plane.apply(ADMIN, world.pool.any_workload(world.show("prep").id).spec, {}, again=True)
    world.plane.stop(ADMIN, "prep")
    world.advance(MINUTE_MS)
    world.restart()
    assert (world.show("prep").state, world.show("train").state) == ("stopped", "failed")
    world.plane.restart(ADMIN, "train")
    assert world.show("train").state == "running"


def test_a_job_shares_the_files_of_one_before_it_only_if_they_are_the_same():
    world, one, other = World(make_nodes(1, 2)), "1" * 64, "2" * 64
    world.job("first", array=2, upload=one), world.job("second", after="first", upload=one)
    world.job("third", after_any="second", upload=one), world.job("edited", after="first", upload=other)
    world.job("stranger", project="theirs", after=world.show("first").id, upload=one)
    world.restart()
    owners = {one.name: world.pool.name_of(one.uploads_id) for one in world.pool.workloads.values()}
    assert {name for name in owners if owners[name] != "first"} == {"edited", "stranger"}


def test_an_array_that_waits_has_the_estimate_of_its_first_task():
    world = World(make_nodes(1, 1))
    world.job("ahead", time_limit="1h"), world.job("batch", array=3, time_limit="1h")
    world.advance(MINUTE_MS)
    assert world.show("batch").estimated_start_at == world.show("batch+0").estimated_start_at is not None


def test_a_stopped_task_takes_its_place_in_the_array_until_the_cluster_has_let_it_go():
    world = ClusterFleet(make_nodes(1, 4))
    world.job("ahead", gpus=4), world.job("batch", array=2, max_parallel=1)
    world.advance(MINUTE_MS)
    stop, world.engine.stop = world.engine.stop, lambda run_id, deadline_ms: None
    world.plane.stop(ADMIN, "batch+0")
    world.advance(MINUTE_MS)
    assert world.states() == {"ahead": "running", "batch": "waiting", "batch+0": "stopping"}
    world.engine.stop = stop
    world.restart()
    world.advance(MINUTE_MS)
    assert world.show("batch+1").state == "waiting"
