"""What the engine does with pods, beyond the conformance suite. The kubelet is the stand-in."""

import json
import socket
import time

import psutil
import pytest

from gpupool.domain.container import Container
from gpupool.domain.errors import Unavailable
from gpupool.domain.node import NodeState, Placement
from gpupool.engines.kubernetes import verdicts
from gpupool.engines.protocol import Arrangement
from gpupool.runner.lifeline_protocol import replica_key
from tests.engines.bench import SECRET, SERVER, is_alive, kill, service
from tests.kubernetes.rig import NAMESPACE
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_a_gang_is_pinned_and_gets_the_documented_environment(bench):
    env = {"LR": "$(HOME) $$ é", "CUDA_VISIBLE_DEVICES": "7", "NVIDIA_VISIBLE_DEVICES": "all"}
    launch = bench.start(("env",), nodes=2, gpus=(1, 3), env=env, secrets={"TOKEN": "s3cret"}, restarts=2)
    assert bench.ended(launch).exit_code == 0
    seen = dict(line.split("=", 1) for line in bench.log(launch, 1).splitlines())
    first, second = bench.pod(launch, 0), bench.pod(launch, 1)
    expected = {
        "LR": "$(HOME) $$ é",
        "TOKEN": "s3cret",
        "GPUPOOL_ID": launch.workload_id,
        "GPUPOOL_NAME": "trial",
        "GPUPOOL_NODE": "n2",
        "GPUPOOL_NODE_RANK": "1",
        "GPUPOOL_NNODES": "2",
        "GPUPOOL_RESTARTS": "2",
        "GPUPOOL_CHECKPOINT_DIR": "/gpupool/checkpoints",
        "MASTER_ADDR": first["status"]["podIP"],
        "PET_MASTER_ADDR": first["status"]["podIP"],
        "PET_LOCAL_ADDR": second["status"]["podIP"],
        "PET_MASTER_PORT": seen["MASTER_PORT"],
        "PET_NPROC_PER_NODE": "2",
        "CUDA_VISIBLE_DEVICES": None,
        "NVIDIA_VISIBLE_DEVICES": None,
    }
    assert {name: seen.get(name) for name in expected} == expected
    spec = second["spec"]
    assert (spec["nodeName"], spec["containers"][0]["resources"]["limits"]) == ("n2", {"nvidia.com/gpu": "2"})
    assert spec["automountServiceAccountToken"] is False
    assert "s3cret" not in json.dumps(second)
    secrets = f"/api/v1/namespaces/{NAMESPACE}/secrets"
    (secret,) = bench.lab.api("GET", secrets)["items"]
    assert secret["metadata"]["ownerReferences"][0]["uid"] == first["metadata"]["uid"]

    bench.engine.forget(launch.run_id)
    eventually(lambda: not bench.rig.pods() and not bench.lab.api("GET", secrets)["items"], "all to go")
    assert "TOKEN=s3cret" in bench.log(launch, 1)


def test_no_command_of_a_gang_runs_unless_all_its_pods_can(bench, monkeypatch):
    monkeypatch.setattr(verdicts, "UNSCHEDULABLE_MS", 1500)
    bench.rig.add_pod("squatter", on="n2", gpus=4)
    launch = bench.start("touch ran", nodes=2)
    lost = eventually(lambda: (task := bench.report(launch).tasks[1]).ended_ms and task, "the verdict")
    assert lost.lost
    assert "Insufficient nvidia.com/gpu" in lost.problem
    bench.stop(launch)
    bench.ended(launch)
    assert not (bench.folder / "ran").exists()
    assert [task.started_ms for task in bench.report(launch).tasks] == [None, None]


def test_a_gang_has_not_started_while_anothers_pod_has_some_of_its_gpus(bench, monkeypatch):
    monkeypatch.setattr(verdicts, "UNSCHEDULABLE_MS", 600_000)
    bench.rig.add_pod("squatter", on="n2", gpus=4)
    launch = bench.start("sleep 600", nodes=2)
    eventually(lambda: bench.pod(launch, 0)["status"]["phase"] == "Running", "the first pod to run")
    bench.reconnect()
    assert [task.started_ms for task in bench.report(launch).tasks] == [None, None]
    assert [(job.name, job.grace_ms) for job in bench.engine.observe().foreign.values()] == [
        ("default/squatter", 1000)
    ]
    # Kubernetes' times are whole seconds, so the first pod's start must be in an earlier one.
    time.sleep(1)
    freed_ms = int(time.time()) * 1000
    bench.lab.api("DELETE", "/api/v1/namespaces/default/pods/squatter", {"gracePeriodSeconds": 0})
    assert bench.until(launch, lambda task: task.started_ms).started_ms >= freed_ms


def test_a_gang_that_is_found_half_made_is_broken_and_not_completed(bench):
    launch = bench.start("sleep 600", nodes=2)
    bench.until(launch, lambda task: task.started_ms)
    bench.pod(launch, 1)
    bench.engine.close()
    path = f"/api/v1/namespaces/{NAMESPACE}/pods/{launch.run_id}-1"
    bench.lab.api("PATCH", path, {"metadata": {"finalizers": None}})
    bench.lab.api("DELETE", path, {"gracePeriodSeconds": 0})
    bench.reconnect()
    bench.engine.start(launch)
    assert [task.lost for task in bench.report(launch).tasks] == [False, True]
    assert list(bench.rig.pods()) == [f"{launch.run_id}-0"]


def test_a_whole_node_can_be_had_beside_the_clusters_own_pods(bench):
    node = bench.engine.observe().nodes[0]
    bench.rig.add_pod("daemon", on=node.name, gpus=0, cpus="1")
    bench.reconnect()
    whole = Placement(node.name, (0, 1, 2, 3), node.millicpus, node.memory_mib)
    assert bench.ended(bench.start("true", placements=(whole,))).exit_code == 0
    assert bench.engine.observe().foreign == {}


def test_a_pod_that_kubernetes_refuses_ends_with_its_words(bench):
    bench.engine.configure(bench.rig.section(priority_class="no-such-class"))
    task = bench.ended(bench.start("true"))
    assert (task.exit_code, task.started_ms) == (126, None)
    assert "no-such-class" in task.problem


def test_a_missing_image_ends_a_replica_too(bench):
    task = bench.ended(bench.start("true", container=Container("localhost/none:1"), service=service()))
    assert (task.exit_code, task.started_ms, task.lost) == (126, None, False)
    assert "cannot fetch the image localhost/none:1" in task.problem


def test_a_shorter_deadline_holds_and_brings_no_second_sigterm(bench):
    launch = bench.start(
        'trap "echo term" TERM; echo $$ > pids; while :; do sleep 1 & wait; done', grace_ms=600_000
    )
    bench.pids()
    bench.stop(launch, 600_000)
    eventually(lambda: bench.log(launch), "the signal")
    for within_ms in (500, 600_000):
        bench.stop(launch, within_ms)
    task = bench.ended(launch)
    assert (task.exit_code, task.lost, bench.log(launch)) == (137, False, "term\n")


def test_a_pod_that_someone_evicts_is_lost_and_keeps_its_last_words(bench):
    launch = bench.start('trap "sleep 0.5; echo saved; exit 0" TERM; echo $$ > pids; sleep 600 & wait')
    bench.pids()
    name = f"{launch.run_id}-0"
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    bench.lab.api("POST", f"/api/v1/namespaces/{NAMESPACE}/pods/{name}/eviction", eviction)
    task = bench.ended(launch)
    assert (task.lost, bench.log(launch)) == (True, "saved\n")
    assert "Eviction API" in task.problem


def test_a_replica_is_probed_and_restarts_in_place_with_no_control_plane(bench):
    (bench.folder / "loading").touch()
    launch = bench.start(SERVER, service=service(), env={"LISTEN_ON": "0.0.0.0"})
    bench.lines("answers")
    assert not bench.task(launch).ready
    (bench.folder / "loading").unlink()
    bench.until(launch, lambda task: task.ready)
    address, (pid,) = bench.address(launch), bench.pids()
    assert (address.host, address.lifeline_port) == (bench.pod(launch)["status"]["podIP"], None)
    assert psutil.Process(pid).environ()["GPUPOOL_REPLICA_KEY"] == replica_key(SECRET)
    assert replica_key(SECRET) not in json.dumps(bench.pod(launch))
    bench.engine.close()
    kill(psutil.Process(pid))
    bench.pids(2)
    bench.reconnect()
    task = bench.until(launch, lambda task: task.ready and task.crashes)
    assert (task.crashes, task.problem, task.ended_ms) == (1, "exited with status 137", None)
    assert bench.address(launch) == address


def test_a_replica_that_misses_its_ready_timeout_is_restarted(bench):
    launch = bench.start("echo up; echo $$ >> pids; exec sleep 600", service=service(ready_timeout_ms=1000))
    assert "ready_timeout" in bench.until(launch, lambda task: task.crashes).problem
    assert not is_alive(bench.pids(2)[0])
    eventually(lambda: bench.log(launch).startswith("up\nup\n"), "the logs of both starts")


def test_a_job_that_has_exited_succeeds_despite_a_stop_and_leaves_no_child(bench):
    stubborn = 'sh -c "trap \\"echo >> told\\" TERM; echo \\$\\$ >> pids; while :; do sleep 0.05; done"'
    launch = bench.start(f"(setsid {stubborn} &); until [ -s pids ]; do sleep 0.02; done")
    bench.lines("told")  # which comes only once the command has exited
    bench.stop(launch)
    task = bench.ended(launch)
    assert (task.exit_code, task.signalled_ms, task.lost) == (0, None, False)
    assert not is_alive(bench.pids()[0])


def test_one_failed_probe_is_forgiven_and_a_caller_cannot_hold_a_replica_past_its_drain(bench):
    launch = bench.start(SERVER, service=service(drain_timeout_ms=3000), env={"LISTEN_ON": "0.0.0.0"})
    bench.until(launch, lambda task: task.ready)
    (bench.folder / "fail-once").touch()
    eventually(lambda: not bench.task(launch).ready or "500 200 200" in " ".join(bench.lines("answers")))
    assert (bench.task(launch).ready, bench.task(launch).crashes) == (True, 0)
    address = bench.address(launch)
    with bench.lab.entered(), socket.create_connection((address.host, address.port)):
        bench.stop(launch)
        task = bench.ended(launch)
    assert task.exit_code == 143
    assert task.exited_ms >= task.signalled_ms + 3000


def test_a_replica_can_be_stopped_in_a_crash_loop(bench):
    launch = bench.start("exit 1", service=service())
    bench.until(launch, lambda task: task.crashes >= 2)
    bench.stop(launch)
    task = bench.ended(launch)
    assert (bool(task.signalled_ms), task.lost) == (True, False)


def test_a_command_begins_with_sigint_and_sigquit_heard(bench):
    launch = bench.start("grep SigIgn /proc/self/status")
    bench.ended(launch)
    assert int(bench.log(launch).split()[1], 16) & 0b110 == 0


def test_nodes_that_others_have_closed_are_not_used_and_not_opened(bench):
    def states():
        return [(node.state, node.reason[:24]) for node in bench.engine.observe().nodes]

    def cordoned():
        return [bool(bench.rig.node(name)["spec"].get("unschedulable")) for name in ("n1", "n2", "n3")]

    def arranged(cordons, expected):
        bench.engine.arrange(Arrangement({}, cordons, frozenset()))
        return cordoned() == expected

    bench.lab.api("PATCH", "/api/v1/nodes/n1", {"spec": {"unschedulable": True}})
    bench.lab.api(
        "PATCH", "/api/v1/nodes/n3", {"spec": {"taints": [{"key": "site", "effect": "NoSchedule"}]}}
    )
    closed = NodeState.DRAINING
    expected = [
        (closed, "someone else has cordone"),
        (NodeState.READY, ""),
        (closed, "it has the taint site, w"),
    ]
    eventually(lambda: states() == expected, "the nodes to close")
    eventually(lambda: arranged({"n1": "drained", "n2": "drained"}, [True, True, False]), "the cordon")
    assert states() == expected
    eventually(lambda: arranged({}, [True, False, False]), "the cordon to go")
    bench.engine.configure(bench.rig.section(tolerations=["site"]))
    assert states()[2] == (NodeState.READY, "")


def test_a_run_on_a_node_that_is_gone_is_lost_after_its_deadline(bench):
    launch = bench.start("sleep 600")
    bench.until(launch, lambda task: task.started_ms)
    bench.lab.silence("n1")
    eventually(lambda: bench.engine.observe().nodes[0].state is NodeState.DOWN, "the node to be down")
    assert not bench.report(launch).ended
    bench.stop(launch, 0)
    assert bench.ended(launch).problem == "node n1 does not answer"
    bench.lab.revive("n1")


def test_a_dropped_watch_and_a_restarted_api_server_lose_nothing(bench):
    counting = (
        "echo ran >> runs; echo one; printf two; until [ -e $WHEN ]; do sleep 0.1; done; echo -half; exit 7"
    )
    first, second = (bench.start(counting, env={"WHEN": when}) for when in ("dropped", "down"))
    bench.lines("runs", 2)
    eventually(lambda: bench.log(first).startswith("one\n"), "its first line")
    bench.lab.drop_watches()
    (bench.folder / "dropped").touch()
    assert bench.ended(first).exit_code == 7
    third = bench.launch(counting, env={"WHEN": "down"})
    with bench.lab.api_server_down():
        (bench.folder / "down").touch()
        eventually(lambda: not bench.is_available(), "the engine to notice")
        with pytest.raises(Unavailable, match="does not answer"):
            bench.engine.start(third)
        bench.engine.forget(first.run_id)
    eventually(bench.is_available, "the engine to return", 90)
    for launch in (second, third, third):
        bench.engine.start(launch)
    assert [bench.ended(one).exit_code for one in (second, third)] == [7, 7]
    eventually(lambda: f"{first.run_id}-0" not in bench.rig.pods(), "the forgotten pod to go")
    assert [bench.log(one) for one in (first, second, third)] == ["one\ntwo-half\n"] * 3
    assert bench.lines("runs") == ["ran"] * 3
