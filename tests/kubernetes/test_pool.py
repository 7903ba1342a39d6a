"""`gpupool up` on Kubernetes, through the real command. The kubelet is the stand-in."""

import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from tests.kubernetes.rig import MANIFESTS
from tests.support.live_pool import FREE_PORTS, LivePool
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

SERVER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("slow_server.py"))]
SAVER = """
cd "$GPUPOOL_CHECKPOINT_DIR"
[ -e "step$GPUPOOL_NODE_RANK" ] && echo "resumed $GPUPOOL_RESTARTS" && exit 0
trap 'touch "step$GPUPOOL_NODE_RANK"; echo saved; exit 0' TERM
echo training; sleep 600 & wait
"""


def job(pool, name, command, **spec):
    return pool.client.submit({"name": name, "command": command, **spec})


def nodes_of(pool, name):
    return [one.node for one in pool.client.show(name).runs[-1].placements]


def assert_promises_kept(pool):
    assert [breach for check in pool.client.verify().checks for breach in check.breaches] == []


def test_what_cannot_work_is_refused_before_a_pool_is_made(rig, tmp_path):
    refusals = [
        (rig.policy(guarantees={"prod": {"gpus": 2}}), "whole nodes: only a taint"),
        (rig.policy({"node_selector": {"team": "none"}}), "no node that `node_selector` matches"),
        (rig.policy({"kubeconfig": str(tmp_path / "none")}), "cannot use the kubeconfig"),
    ]
    with rig.lab.entered(), LivePool(tmp_path) as pool:
        for policy, words in refusals:
            pool.write("pool.yaml", json.dumps(policy))
            assert words in pool.gpupool("up", "--detach", *FREE_PORTS, "-f", "pool.yaml", status=2).stderr
        assert not pool.home.exists()


def test_jobs_run_give_way_and_outlast_the_control_plane(rig, tmp_path):
    with rig.pool(tmp_path) as pool:
        status = pool.client.status()
        assert (status.engine, status.gpus, status.shared, status.warnings) == ("kubernetes", 12, True, [])
        done = pool.gpupool("run", "--no-upload", "--", "sh", "-c", "id -u; exit 3", status=3)
        assert done.stdout == "1000\n"

        job(pool, "typo", "true", image="localhost/none:1")
        failed = pool.until("typo", state="failed", reason_code="start_failed")
        assert "cannot fetch the image localhost/none:1" in failed.reason

        job(pool, "gang", SAVER, nodes=3, gpus=4, priority="low")
        eventually(lambda: pool.log("gang").count("training") == 3, "the gang to train")
        pool.kill_control_plane()
        pool.gpupool("up", "--detach")
        job(pool, "urgent", "true", priority="high")
        pool.until("urgent", state="succeeded")
        pool.until("gang", state="succeeded", evictions=1)
        eventually(lambda: not rig.pods(), "all pods to go")
        assert sorted(pool.log("gang").splitlines()) == ["resumed 1"] * 3 + ["saved"] * 3 + ["training"] * 3

        job(pool, "moved", SAVER)
        eventually(lambda: pool.log("moved"), "it to train")
        (node,) = nodes_of(pool, "moved")
        rig.add_pod("bystander", on=node)
        pool.client.drain_node(node, when="after-checkpoint")
        pool.until("moved", state="succeeded")
        assert nodes_of(pool, "moved") != [node]
        assert rig.node(node)["spec"]["unschedulable"]
        eventually(lambda: not rig.pods("default"), "the other's pod to be evicted")
        pool.client.resume_node(node)
        eventually(lambda: not rig.node(node)["spec"].get("unschedulable"), "the cordon to go")
        assert_promises_kept(pool)


def test_an_endpoint_serves_without_the_control_plane_and_drains(rig, tmp_path):
    with rig.pool(tmp_path, {"run_as": 0}) as pool:
        where = {"image": rig.lab.image, "workdir": str(tmp_path)}
        pool.client.apply({"kind": "endpoint", "name": "web", "command": SERVER, "ready": "/health", **where})
        pool.until("web", state="ready")
        url = f"{pool.client.status().gateway_url}/endpoints/web"
        headers = {"Authorization": f"Bearer {pool.client.create_key('web').secret}"}

        def get(path):
            return httpx.get(url + path, headers=headers, trust_env=False, timeout=60)

        pid = int(get("/").text)
        pool.kill_control_plane()
        os.kill(pid, signal.SIGKILL)
        eventually(
            lambda: (answer := get("/")).is_success and int(answer.text) != pid, "the restarted replica"
        )

        pool.gpupool("up", "--detach")
        with ThreadPoolExecutor(1) as caller:
            slow = caller.submit(get, "/slow")
            try:
                eventually(lambda: pool.lines("asked"), "the request to arrive")
                pool.client.stop("web")
                # Longer than a replica waits for gateways to hear of its stop.
                time.sleep(4)
            finally:
                (tmp_path / "go").touch()
            assert slow.result().status_code == 200
        pool.until("web", state="stopped")


def test_others_pods_take_room_are_billed_and_give_way_only_to_guarantees(rig, tmp_path):
    teams = {"ml": {"projects": ["llm"], "accounts": ["ml-*"], "max_priority": "serving"}}
    rig.add_namespace("ml-vision")
    with rig.pool(tmp_path, teams=teams) as pool:
        labels = {"gpupool/project": "llm", "gpupool/user": "ana"}
        rig.add_pod("labelled", on="n1", gpus=4, labels=labels)
        for node in ("n2", "n3"):
            rig.add_pod(f"plain-{node}", "ml-vision", on=node, gpus=3)
        eventually(lambda: pool.client.status().gpus_used == 10, "the pods to be counted")
        job(pool, "wide", "sleep 600", gpus=2, project="llm", priority="serving")
        pool.until("wide", state="waiting", reason_code="capacity")
        pool.client.stop("wide")

        def billed():
            return {(row.project, row.team, row.user) for row in pool.client.usage("project,team,user").rows}

        eventually(lambda: billed() == {("llm", "ml", "ana"), ("ml-vision", "ml", "unknown")}, "the ledger")
        pool.kill_control_plane()
        rig.lab.api("DELETE", "/api/v1/namespaces/default/pods/labelled", {"gracePeriodSeconds": 0})
        pool.gpupool("up", "--detach")

        def hours_of_llm():
            return next(row.gpu_hours for row in pool.client.usage().rows if row.project == "llm")

        assert hours_of_llm() == hours_of_llm()

        guarantees = {"prod": {"project": "llm", "gpus": 8, "block": 4}}
        pool.client.apply(rig.policy(teams=teams, guarantees=guarantees))
        eventually(lambda: pool.client.status().guarantees[0].held == 8, "the guarantee's nodes")
        (survivor,) = rig.pods("ml-vision").values()
        shared = survivor["spec"]["nodeName"]

        def tainted():
            return {name for name in rig.lab.nodes if rig.node(name)["spec"].get("taints")}

        eventually(lambda: tainted() == {"n1", "n2", "n3"} - {shared}, "the taints")
        rig.add_pod("hopeful", gpus=2)
        job(pool, "guaranteed", "true", gpus=4, guarantee="prod")
        pool.until("guaranteed", state="succeeded")
        assert "nodeName" not in rig.pods("default")["hopeful"]["spec"]
        assert pool.client.status().warnings == []
        assert_promises_kept(pool)
        pool.gpupool("down", "--stop-work")
        assert tainted() == set()


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"nodeName": "n1"}, "may not set nodeName"),
        ({"tolerations": [{"operator": "Exists"}]}, "may not tolerate"),
        ({"tolerations": [{"key": "gpupool/guarantee", "operator": "Exists"}]}, "may not tolerate"),
    ],
)
def test_the_admission_policy_refuses_gpu_pods_that_would_get_past_a_taint(rig, spec, words):
    trial = "/api/v1/namespaces/default/pods?dryRun=All"
    with pytest.raises(AssertionError, match=words):
        rig.lab.api("POST", trial, rig.foreign_pod("intruder", **spec))
    assert rig.lab.api("POST", trial, rig.foreign_pod("daemon", gpus=0, **spec))["kind"] == "Pod"


def test_a_toleration_cannot_be_added_later(rig):
    rig.add_pod("patient", gpus=99)
    path = "/api/v1/namespaces/default/pods/patient"
    earlier = rig.lab.api("PATCH", path, {"metadata": {"labels": {"may": "change"}}})["spec"]["tolerations"]
    with pytest.raises(AssertionError, match="may not tolerate"):
        rig.lab.api("PATCH", path, {"spec": {"tolerations": [*earlier, {"operator": "Exists"}]}})
    rig.lab.reset()


def test_the_api_server_accepts_the_control_planes_manifest(rig):
    made = rig.lab.kubectl("apply", "--dry-run=server", "-o", "name", "-f", MANIFESTS / "control-plane.yaml")
    assert made.split() == ["configmap/gpupool", "service/gpupool", "statefulset.apps/gpupool"]


def test_an_array_with_a_setup_runs_in_turns_before_the_job_that_waits_for_it(rig, tmp_path):
    marks = "export MARK=$(echo task)-$GPUPOOL_ARRAY_INDEX"
    with rig.pool(tmp_path) as pool:
        job(pool, "many", "echo $MARK", array=3, max_parallel=2, setup=marks)
        job(pool, "last", "true", after="many")
        pool.until("last", 120, state="succeeded")
        assert [pool.log(f"many+{index}") for index in range(3)] == [f"task-{index}\n" for index in range(3)]
        course = [(one.kind, one.subject) for one in pool.client.events(after=0)]
        ends = [course.index(("succeeded", f"many+{index}")) for index in range(3)]
        assert min(ends[:2]) < course.index(("started", "many+2"))
        assert max(ends) < course.index(("started", "last"))
