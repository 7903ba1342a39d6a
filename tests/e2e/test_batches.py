"""Arrays, dependencies and the choice of logs, through the real command."""

import pytest

from gpupool.demo import cast
from tests.e2e.work import hold, release
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def job(name, **keys):
    return "\n".join(
        ["kind: job", f"name: {name}", "gpus: 0", *(f"{key}: {value}" for key, value in keys.items())]
    )


@pytest.mark.timeout(600)
def test_a_thousand_evaluations_fill_idle_gpus_give_way_to_serving_and_each_finish_once(pool):
    # The first tasks stay until they are evicted, or let go.
    script = "while [ ! -e go ]; do sleep 0.2; done; echo $GPUPOOL_ARRAY_INDEX >> finished"
    pool.submit("evaluate", script, array=1000, priority="low")
    pool.submit("sum", "sort -n finished > sorted", after="evaluate", gpus=0)
    eventually(lambda: pool.client.show("evaluate").tasks.running == 8, "the tasks to fill the pool")
    pool.client.apply(
        {**cast.ENDPOINT, "project": None, "guarantee": None, "priority": "serving", "gpus": 2, "replicas": 1}
    )
    pool.until("chat", state="ready")
    assert pool.client.show("evaluate").tasks.running == 6
    assert sum(one.evictions for one in pool.client.workloads()) == 2

    pool.write("go", "")
    eventually(lambda: len(pool.lines("finished")) > 300, "a part to finish", timeout_s=300)
    pool.kill_control_plane()
    pool.gpupool("up", "--detach")
    pool.until("sum", timeout_s=500, state="succeeded")
    assert pool.lines("sorted") == [str(index) for index in range(1000)]
    assert pool.client.show("evaluate").tasks.succeeded == 1000
    assert pool.client.verify().passed


def test_run_follows_an_arrays_tasks_in_their_order_and_fails_with_one(pool):
    script = "sleep 0.$((4 - GPUPOOL_ARRAY_INDEX)); echo $GPUPOOL_NAME; [ $GPUPOOL_ARRAY_INDEX != 2 ]"
    done = pool.gpupool("run", "--name", "three", "--array", "1-3", "--", "sh", "-c", script, status=1)
    assert done.stdout.splitlines() == [f"[task {index}] three+{index}" for index in (1, 2, 3)]
    assert "1 of its 3 tasks did not succeed, last three+2: exited with status 1" in done.stderr
    assert pool.gpupool("logs", "three+3").stdout == "three+3\n"


def test_a_file_is_applied_in_the_order_of_its_dependencies_and_a_cycle_not_at_all(pool):
    steps = [
        job(name, command=f"echo {name} >> steps", **keys)
        for name, keys in {"last": {"after": "[one, two]"}, "two": {"after": "one"}, "one": {}}.items()
    ]
    pool.gpupool("apply", "-f", pool.write("steps.yaml", "\n---\n".join(steps)))
    pool.gpupool("wait", "last")
    assert pool.lines("steps") == ["one", "two", "last"]

    ring = [job("fine", command="x"), *(job(a, command="x", after=b) for a, b in ("ab", "bc", "ca"))]
    said = pool.gpupool("apply", "-f", pool.write("ring.yaml", "\n---\n".join(ring)), status=2).stderr
    assert "ring.yaml:10: a dependency cycle: a waits for b, which waits for c, which waits for a" in said
    assert pool.client.workloads() == []


def test_logs_are_chosen_by_node_and_attempt(pool):
    script = (
        "n=$GPUPOOL_RESTARTS; echo run $n rank $GPUPOOL_NODE_RANK; touch $n.$GPUPOOL_NODE_RANK; "
        "while [ ! -e $n.0 -o ! -e $n.1 ]; do sleep 0.05; done; [ $n = 1 ]"
    )
    pool.submit("twice", script, nodes=2, gpus=4, retries=1)
    second_node = pool.until("twice", state="succeeded").runs[1].placements[1].node

    def said(*options):
        return [
            line
            for line in pool.gpupool("logs", "twice", *options).stdout.splitlines()
            if "gpupool:" not in line
        ]

    assert said("--attempt", 1) == ["[rank 0] run 0 rank 0", "[rank 1] run 0 rank 1"]
    assert said("--node", 1) == ["run 0 rank 1", "run 1 rank 1"]
    assert said("--node", second_node, "--attempt", -1) == ["[rank 1] run 1 rank 1"]
    assert "has had 2 runs" in pool.gpupool("logs", "twice", "--attempt", 3, status=2).stderr
    assert "Did you mean 'virtual-" in pool.gpupool("logs", "twice", "--node", "virtual-7", status=2).stderr


def test_a_waiting_job_is_told_when_it_may_start(pool):
    hold(pool, "bounded", gpus=4, nodes=2, time_limit="2h")
    pool.submit("behind", "true")
    waiting, running = pool.json("show", "behind"), pool.client.show("bounded")
    assert waiting["estimated_start_at"] > running.started_at.isoformat()
    assert "estimated to start at" in pool.gpupool("ps").stdout
    release(pool, "bounded")
