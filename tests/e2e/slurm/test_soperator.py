"""A pool on real Slurm that looks like Soperator's. The test writes Soperator's reasons with `scontrol`."""

import json

import pytest

from tests.e2e.slurm.scenery import TEAMS, field, until_state
from tests.support.exam_node import up_with_stub_gpus
from tests.support.machine_room import XID_79
from tests.support.slurm.config import Node
from tests.support.slurm.lab import chosen_versions, slurm_lab
from tests.support.slurm_pool import SlurmPool
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(400)]

CONF = "HealthCheckProgram=/opt/slurm_scripts/hc_program.sh\nReturnToService=2"
MAINTENANCE = "[compute_maintenance] node replacement process"
HANDED_OVER = "[hardware_problem] Xid 79"


@pytest.fixture(scope="module")
def pool():
    with (
        slurm_lab(chosen_versions()[-1], CONF, [Node(name, gpus=2) for name in ("n1", "n2")]) as lab,
        lab.entered(),
        SlurmPool(lab) as pool,
    ):
        up_with_stub_gpus(pool, {"teams": TEAMS}, gpus=2)
        eventually(lambda: all(pool.client.node(one.name).hardware for one in lab.nodes), "the monitors", 60)
        yield pool


def drain(pool, node, reason):
    pool.lab.run(["scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}"])


def undrain(pool, node):
    pool.lab.run(["scontrol", "update", f"NodeName={node}", "State=UNDRAIN"])


def in_slurm(pool, node):
    """The state, and the reason."""
    listed = pool.lab.run(["sinfo", "-hN", f"-n{node}", "--Format=StateComplete:|,Reason:"]).stdout
    return tuple(listed.splitlines()[0].strip().split("|"))


def until_node(pool, name, state, words=""):
    eventually(
        lambda: (node := pool.client.node(name)).state == state and words in (node.reason or ""),
        f"{name} to be {state}: {words}",
        90,
    )


def outages(pool):
    return {one.cause: (one.outages, one.is_planned) for one in pool.client.reliability().causes}


def test_join_says_so_and_the_policy_overrules_it(pool):
    def level():
        return next(one.level for one in pool.client.inspect_cluster() if one.subject == "Soperator")

    assert "Soperator runs this cluster" in pool.gpupool("cluster", "join", env={"COLUMNS": "400"}).stdout
    assert "[hardware_problem]" in pool.gpupool("node", "replace", "n1", status=2).stderr
    drain(pool, "n1", "[user_problem] boot_disk_full")
    until_node(pool, "n1", "down", "Soperator has it")
    pool.gpupool("apply", "-f", "-", stdin=json.dumps(pool.spec | {"slurm": {"soperator": False}}))
    eventually(lambda: pool.client.node("n1").reason == "[user_problem] boot_disk_full", "a plain drain")
    assert level() == "advice"
    pool.gpupool("apply", "-f", "-", stdin=json.dumps(pool.spec))
    assert level() == "ok"
    undrain(pool, "n1")
    until_node(pool, "n1", "ready")


def test_its_maintenance_on_top_of_the_pools_drain_outlasts_that_and_is_planned(pool):
    pool.gpupool("node", "drain", "n1")
    eventually(lambda: in_slurm(pool, "n1")[1].startswith("gpupool: "), "the pool's drain")
    drain(pool, "n1", MAINTENANCE)
    until_node(pool, "n1", "down", "Soperator has it")
    for command in ("test", "reboot"):
        assert "until Soperator gives it back" in pool.gpupool("node", command, "n1", status=2).stderr
    pool.gpupool("node", "resume", "n1")
    eventually(lambda: pool.client.node("n1").repair is None, "the pool's drain to end")
    pool.job("alice", "later", "true")
    pool.until("later", 60, state="succeeded")
    assert in_slurm(pool, "n1") == ("idle+drain", MAINTENANCE)
    undrain(pool, "n1")
    until_node(pool, "n1", "ready")
    assert outages(pool)["maintenance"] == (1, True)


def test_its_check_of_a_suspect_node_is_one_outage_and_lets_work_finish(pool):
    job = pool.lab.sbatch("bob", "--gres=gpu:1", "-wn2")
    until_state(pool.lab, "RUNNING", job)
    drain(pool, "n2", "[node_problem] gpu_health_check: failed")
    until_node(pool, "n2", "draining", "[node_problem]")
    name = "ReservationName=soperatorchecks.suspicious:n2"
    terms = "Nodes=n2", "Users=root", "StartTime=now", "Duration=60", "Flags=IGNORE_JOBS"
    pool.lab.run(["scontrol", "create", "reservation", name, *terms])
    undrain(pool, "n2")
    until_node(pool, "n2", "draining", "soperatorchecks")
    assert field(pool.lab, job, "State") == "RUNNING"
    pool.lab.run(["scancel", job])
    pool.lab.run(["scontrol", "delete", name])
    until_node(pool, "n2", "ready")
    assert outages(pool)["soperator-health-check"] == (1, False)


@pytest.mark.parametrize("is_soperator_first", [False, True])
def test_a_fatal_fault_moves_the_work_and_leaves_the_node_as_soperator_needs_it(pool, is_soperator_first):
    name = f"train-{int(is_soperator_first)}"
    pool.job("alice", name, "sleep 600")
    node = pool.until(name, 60, state="running").runs[0].placements[0].node
    plain = pool.lab.sbatch("bob", "--gres=gpu:1", f"-w{node}")
    until_state(pool.lab, "RUNNING", plain)
    if is_soperator_first:
        drain(pool, node, HANDED_OVER)
    pool.write_kernel_line(node, XID_79)
    if not is_soperator_first:
        until_node(pool, node, "down", "To hand it over")
        assert in_slurm(pool, node)[1].startswith("gpupool: xid-79")
        drain(pool, node, HANDED_OVER)
    eventually(
        lambda: [run.state for run in pool.client.show(name).runs] == ["lost", "running"], "a move", 90
    )
    until_state(pool.lab, "PENDING", plain)
    until_node(pool, node, "down", "Soperator has it")
    pool.lab.run(["scancel", plain])
    pool.client.stop(name)

    earlier = pool.client.node(node)
    pool.stop_agent(node)
    pool.renew_boot_id(node)
    pool.start_agent(node)
    eventually(lambda: pool.client.node(node).booted_at > earlier.booted_at, "the new boot", 60)
    pool.until(name, 60, state="stopped")
    assert in_slurm(pool, node) == ("idle+drain", HANDED_OVER)
    assert "ReservationName" not in pool.lab.run(["scontrol", "show", "reservation"]).stdout
    assert pool.client.node(node).tested_at == earlier.tested_at
    undrain(pool, node)
    until_node(pool, node, "ready")
    assert pool.client.node(node).tested_at > earlier.booted_at
