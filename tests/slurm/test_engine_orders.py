"""Draining nodes, setting them down and keeping them back, on real Slurm."""

import time

import pytest

from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.node import NodeState
from gpupool.engines.protocol import NodeOrder
from tests.engines.bench import now_ms
from tests.engines.slurm_bench import wish
from tests.engines.slurm_rig import slurm_rig
from tests.slurm.order_bench import order_bench, pin
from tests.support.slurm.lab import chosen_versions, slurm_lab
from tests.support.waiting import eventually

pytestmark = pytest.mark.slurm

STUBBORN = "trap '' TERM; echo $$ >> pids; sleep 600"


@pytest.fixture(scope="module", params=chosen_versions())
def rig(request):
    """With Slurm's own delay for a requeued job, and its readiest return to service."""
    conf = "AuthInfo=cred_expire=120\nReturnToService=2\nRebootProgram=/bin/true"
    with slurm_lab(request.param, conf=conf) as lab, slurm_rig(lab) as rig:
        yield rig


@pytest.fixture
def bench(rig):
    with order_bench(rig) as bench:
        yield bench


def test_a_drain_lets_work_finish_and_is_undone_after_a_restart(bench):
    job = bench.plain("-wn1")
    bench.reaches(job, "R")
    bench.order('[node_problem] "Xid"\n79 State=RESUME\0', n1="drain", n2="keep", n3="down")
    flags, reason = bench.node("n1")
    assert ("drain" in flags, reason) == (True, "gpupool: (node_problem) 'Xid' 79 State=RESUME")
    assert bench.job(job) == "R"
    seen = bench.restart()
    assert seen.obeyed == {"n1": "drain", "n2": "keep", "n3": "down"}
    assert {(node.state, node.reason) for node in seen.nodes} == {(NodeState.READY, "")}
    bench.order()
    assert not bench.reservations()
    bench.reaches(bench.plain("-N3"), "R")


@pytest.mark.parametrize("vanished", [(), ("n1",), ("n2",)])
def test_down_ends_gangs_and_frees_their_other_nodes(bench, vanished):
    bench.order(n3="keep")
    ours = bench.start(STUBBORN, wish=wish(2, gpu_type="h100"))
    plain = bench.plain("-N2", script="srun sleep 600")
    bench.pids(2)
    bench.reaches(plain, "R")
    began_ms = now_ms()
    for node in vanished:
        bench.lab.stop_node(node)
    (node,) = vanished or ("n2",)
    assert bench.engine.cluster.answers(node) == (not vanished)
    bench.order(crashed_since_ms=began_ms, **{node: "down"})
    bench.ended(ours)
    assert all(task.lost for task in bench.report(ours).tasks)
    eventually(lambda: bench.job(plain) == "R" and node not in bench.job(plain, "NodeList"), "the requeue")
    assert bench.job(plain, "RestartCnt") == "1"


def test_a_node_stays_closed_through_a_reboot_and_a_test(bench):
    bench.lab.stop_node("n1")
    bench.order(n1="down")
    intruder = bench.plain("-wn1")
    bench.lab.start_node("n1")
    bench.rig.start_agents()
    eventually(lambda: "down" not in bench.node("n1")[0], "its slurmd to register")
    assert bench.keeps_waiting(intruder)
    assert (bench.engine.observe().obeyed, bench.condition("n1")) == ({"n1": "down"}, NodeState.READY)
    bench.order(n1="keep", n2="keep")
    bench.engine.pins = []
    began_ms = now_ms()
    pair = bench.test("hostname; id -un; echo $CUDA_VISIBLE_DEVICES; sleep 1", "n1", "n2")
    assert bench.ended(pair).exit_code == 0
    for rank, node in enumerate(("n1", "n2")):
        assert eventually(lambda r=rank: bench.log(pair, r)).split() == [node, "alice", "0,1,2,3,4,5,6,7"]
    job_id = bench.report(pair).engine_id
    eventually(lambda: "COMPLETED" in bench.lab.run(["sacct", "-Xj", job_id]).stdout, "its record")
    history = bench.engine.cluster.history(began_ms, now_ms(), ())
    assert job_id not in {one.engine_id for one in history.allocations}
    bench.order(n1="drain")
    assert bench.keeps_waiting(intruder)
    assert not bench.reservations()
    bench.order()
    bench.reaches(intruder, "R")


@pytest.mark.parametrize("is_admin_first", [True, False])
def test_an_admins_drain_is_kept_and_down_still_ends_the_work(bench, is_admin_first):
    job = bench.plain("-wn1")
    bench.reaches(job, "R")
    if not is_admin_first:
        bench.order(n1="drain")
    bench.engine.stop_looking()
    bench.admin("n1", "State=DRAIN", 'Reason=fan 2, "loud" again')
    bench.restart()
    bench.order(n1="down")
    bench.reaches(job, "PD")
    assert bench.condition("n1") is NodeState.DOWN
    bench.order(n1="keep")
    bench.order()
    flags, reason = bench.node("n1")
    assert ("drain" in flags, reason) == (True, 'fan 2, "loud" again')


def test_a_drain_of_soperators_that_comes_after_the_last_look_is_neither_overwritten_nor_resumed(bench):
    bench.order(n1="drain")
    bench.engine.stop_looking()
    engine, reason = bench.engine.cluster, "[node_problem] gpu_health_check: failed"
    engine.soperator.setting = lambda: True
    engine.observe()
    bench.admin("n[1-2]", "State=DRAIN", f"Reason={reason}")
    engine.order([NodeOrder("n2", "drain", "Xid 79")])
    assert [bench.node(name) for name in ("n1", "n2")] == [({"idle", "drain"}, reason)] * 2


def test_a_node_that_slurm_gave_up_is_taken_over(bench):
    bench.lab.stop_node("n1")
    bench.admin("n1", "State=DOWN", "Reason=Not responding")
    eventually(lambda: bench.engine.observe().lost_nodes == {"n1"}, "the node to be lost")
    assert not bench.order(n1="down").lost_nodes
    assert bench.node("n1")[1] == "gpupool: Xid 79"
    bench.lab.start_node("n1")
    bench.order(n1="keep")
    bench.admin("n1", "State=DOWN", "Reason=Node unexpectedly rebooted")
    eventually(lambda: "idle" in bench.node("n1")[0], "the node to be resumed")
    busy = bench.plain("-wn2")
    bench.reaches(busy, "R")
    bench.lab.run(["scontrol", "reboot", "n2"])
    eventually(lambda: bench.engine.observe().rebooting_nodes == {"n2"}, "the reboot to show")
    bench.lab.run(["scontrol", "cancel_reboot", "n2"])


def test_plain_jobs_that_crashed_just_before_are_requeued_once(bench):
    earlier = bench.plain("-wn1", script="exit 1")
    bench.reaches(earlier, "F")
    time.sleep(1)
    began_ms = now_ms()
    bench.order(n2="drain", n3="drain")
    crashed, fixed = bench.plain(script="exit 1"), bench.plain("--no-requeue", script="exit 1")
    bench.order(n3="drain", n2="drain")
    bench.reaches(crashed, "F")
    bench.reaches(fixed, "F")
    bench.order(crashed_since_ms=began_ms, n1="down")
    eventually(lambda: (bench.job(crashed), bench.job(crashed, "RestartCnt")) == ("F", "1"), "its second run")
    bench.restart()
    time.sleep(1)
    assert [bench.job(job, "RestartCnt") for job in (earlier, crashed, fixed)] == ["0", "1", "0"]


def test_only_pinned_work_enters_a_kept_node(bench):
    bench.order(n1="down", n2="keep", n3="keep")
    intruder, guest = bench.plain(), bench.plain()
    ours = bench.start("sleep 600", wish=wish(gpu_type="h100"))
    assert bench.keeps_waiting(intruder, guest)
    waiting = bench.engine.observe().foreign[f"slurm-{intruder}"]
    assert (waiting.needs_only_room, waiting.barred) == (True, frozenset())
    assert (bench.report(ours).wait.needs_only_room, bench.report(ours).wait.barred) == (True, frozenset())

    bench.engine.pins = [pin(f"slurm-{guest}", "n2", is_clear=False), pin(ours.run_id, "n3")]
    bench.until(ours, lambda task: task.started_ms)
    assert bench.keeps_waiting(intruder, guest)
    bench.engine.pins = [pin(f"slurm-{guest}", "n2")]
    bench.reaches(guest, "R")
    bench.engine.pins = []
    eventually(lambda: bench.reservations() == ["gpupool-keep-n2", "gpupool-keep-n3"], "the passes to go")
    assert bench.keeps_waiting(intruder)

    bench.order(n1="down", n3="keep")
    bench.reaches(intruder, "R")
    assert bench.job(guest) == "R"
    bench.order(n2="down", n3="keep")
    eventually(lambda: bench.job(guest, "NodeList") == "n1", "the guest to move")
    assert bench.task(ours).ended_ms is None


def test_a_gang_is_pinned_across_kept_and_open_nodes(bench):
    bench.order(n1="down", n3="keep")
    launch = bench.launch("sleep 600", wish=wish(2, 8, pinned=("n2", "n3")))
    bench.engine.pins = [pin(launch.run_id, "n2", "n3")]
    bench.engine.start(launch)
    bench.until(launch, lambda task: task.started_ms)
    assert [place.node for place in bench.places(launch)] == ["n2", "n3"]


def test_lifting_a_keep_leaves_an_admitted_job_waiting_as_any_other(bench):
    lodger = bench.plain("-wn1", "--exclusive")
    bench.reaches(lodger, "R")
    bench.order(n1="keep", n2="drain", n3="drain")
    array = bench.plain("--array=1-2")
    bench.engine.pins = [pin(f"slurm-{array}_1", "n1")]
    eventually(lambda: f"gpupool-pass-{array}_1" in bench.reservations(), "its pass")
    assert bench.keeps_waiting(f"{array}_1")
    assert bench.engine.observe().foreign[f"slurm-{array}_1"].needs_only_room
    bench.restart()
    bench.order(n2="drain", n3="drain")
    eventually(lambda: not bench.reservations(), "all reservations to go")
    bench.lab.run(["scancel", lodger])
    bench.reaches(f"{array}_1", "R")


def test_a_pool_that_only_watches_undoes_nothing_and_one_that_leaves_all(bench):
    bench.order(n1="down", n2="keep")
    bench.engine.stop_looking()
    engine = bench.rig.engine(bench.rig.folder / "watcher")
    try:
        engine.steward(Stewardship())
        seen = engine.observe()
        engine.order([])
        assert (seen.obeyed, seen.nodes[0].state) == ({}, NodeState.DOWN)
        assert bench.node("n1")[1] == "gpupool: Xid 79"
        assert bench.reservations() == ["gpupool-keep-n2"]
        engine.steward(Stewardship("leaving"))
        engine.observe()
        engine.order([])
    finally:
        engine.close()
    assert (bench.node("n1")[1], bench.reservations()) == ("none", [])
