"""A repair from its fault to the node's return, and what becomes of the work."""

from dataclasses import replace

import pytest

from gpupool.control.repair import commands
from gpupool.domain.errors import Conflict, NotFound
from gpupool.domain.health.rule import Action
from gpupool.domain.node import NodeState
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.repair.moments import guarantee, hours, is_all_in_service, running, said, step_of
from tests.simulation.fleet import BOOT_MS, EXAM_MS


def guarded(world, gpus, block):
    policy = guarantee(gpus, block)
    if world.engine.cluster:
        policy["guarantees"]["prod"]["run_as"] = "chat"
    current = world.pool.spec
    extra = {"users": {"owner": {"unix_user": "ann"}}} if world.engine.cluster else {}
    health = {"mode": "enforce", "spares": current.health.spares, "tests": {"run_as": "tester"}}
    world.apply({"kind": "pool", "eviction": {"mode": "enforce"}, "health": health} | policy | extra)
    world.advance(MINUTE_MS)


def block_nodes(world):
    blocks = (one for one in world.pool.reservations.values() if one.expires_ms is None)
    return sorted(one.placements[0].node for one in blocks)


def test_a_fatal_fault_moves_a_gang_to_the_spare_and_the_node_becomes_the_next(fleet):
    world = fleet(3, spares=1)
    assert running(world, "train", nodes=2, save_s=None) == ["n0", "n1"]
    world.fail("n1", "xid-79")
    world.settle()
    assert world.node_states() == {"n0": "ready", "n1": "down", "n2": "ready"}
    assert world.until(lambda: world.where("train") == ["n0", "n2"], MINUTE_MS) <= 14_000
    world.advance(HOUR_MS)
    assert world.node_states() == {"n0": "ready", "n1": "spare", "n2": "ready"}
    assert world.provider.deeds == [("reboot", "n1")]
    assert said(world, "recovered")[0].endswith("tests passed: all-reduce; not run: pair")
    assert hours(world)["down"] == pytest.approx(8 * (BOOT_MS + EXAM_MS) / HOUR_MS, abs=0.03)
    assert world.pool.workloads[world.show("train").id].failures == 0


def test_a_node_that_vanishes_is_given_up_within_twenty_seconds(cluster):
    world = cluster(3, spares=1)
    running(world, "train", nodes=2)
    world.power_off("n0")
    assert 10_000 <= world.until(lambda: world.node("n0").state == "down", MINUTE_MS) <= 20_000
    world.advance(HOUR_MS)
    assert (world.where("train"), world.provider.deeds) == (["n1", "n2"], [("reboot", "n0")])
    assert is_all_in_service(world)


def test_a_short_break_in_the_network_is_no_fault(cluster):
    world = cluster()
    world.power_off("n0")
    world.advance(9000)
    world.machines["n0"].is_on = True
    world.engine.dead.clear()
    world.advance(HOUR_MS)
    assert said(world, "fault") == []


@pytest.mark.parametrize(
    ("rule", "cure", "deeds"),
    [
        ("xid-109", None, []),
        ("xid-109", "reboot", ["reboot"]),
        ("xid-95", "reset", ["reset"]),
        ("xid-95", "reboot", ["reset", "reboot"]),
        ("xid-95", "replace", ["reset", "reboot", "replace"]),
        ("xid-79", "replace", ["reboot", "replace"]),
        ("xid-64", "replace", ["replace"]),
    ],
)
def test_remedies_grow_stronger_until_the_test_passes(fleet, rule, cure, deeds):
    world = fleet()
    world.fail("n1", rule, cure)
    world.advance(3 * HOUR_MS)
    assert [remedy for remedy, _ in world.provider.deeds] == deeds
    assert is_all_in_service(world)
    assert len(said(world, "recovered")) == 1


def test_a_reboot_stands_in_for_a_reset_that_cannot_be_had(local):
    world = local()
    world.provider.remedies.remove("reset")
    world.fail("n1", "xid-95", "reset")
    world.advance(HOUR_MS)
    assert world.provider.deeds == [("reboot", "n1")]


def test_a_reboot_that_is_over_before_its_provider_answers_is_on_record(local):
    world = local()
    world.repairs._errands._spawn = lambda call: None
    world.fail("n1", "xid-79")
    world.advance(MINUTE_MS)
    world.power_off("n1")
    world.machines["n1"].boots_ms = world.now_ms + BOOT_MS
    world.advance(BOOT_MS + MINUTE_MS)
    assert "rebooted, which its provider has yet to confirm" in said(world, "repair", "n1")


def test_a_machine_that_does_not_boot_is_replaced(fleet):
    world = fleet()
    world.machines["n1"].can_boot = False
    world.fail("n1", "xid-79")
    world.advance(2 * HOUR_MS)
    assert world.provider.deeds == [("reboot", "n1"), ("replace", "n1")]
    assert is_all_in_service(world)


def test_a_full_disk_stops_no_work_on_one_machine(local):
    world = local(1)
    running(world, "train")
    world.ail("n0", "disk-full", None)
    world.advance(HOUR_MS)
    assert (world.where("train"), world.node("n0").health) == (["n0"], "warned")


def test_an_admins_resume_outlasts_a_restart_of_the_monitor_but_not_the_condition(cluster):
    world = cluster()
    world.ail("n1", "disk-full", None)
    world.advance(HOUR_MS)
    world.command(commands.resume, "n1")
    for away_ms, faults in ((5 * MINUTE_MS, 1), (20 * MINUTE_MS, 2)):
        world.heal("n1")
        world.advance(away_ms)
        world.ail("n1", "disk-full", None)
        world.advance(HOUR_MS)
        assert len(said(world, "fault")) == faults


def test_a_full_disk_is_never_a_reason_to_replace(cluster):
    world = cluster()
    world.ail("n1", "disk-full", None)
    world.advance(5 * HOUR_MS)
    assert (world.provider.deeds, step_of(world, "n1")) == ([], "wait")
    world.heal("n1")
    world.advance(HOUR_MS)
    assert is_all_in_service(world)


def test_a_pending_repair_of_memory_lets_jobs_finish(fleet):
    world = fleet()
    (node,) = running(world, "train", work_s=3600, gpus=1)
    world.fail(node, "xid-63", "reset")
    assert running(world, "next", gpus=1) != [node]
    world.advance(2 * HOUR_MS)
    assert (world.states()["train"], world.show("train").restarts) == ("succeeded", 0)
    assert world.provider.deeds == [("reset", node)]


def test_a_fatal_fault_ends_a_gentle_drain(fleet):
    world = fleet()
    (node,) = running(world, "train")
    world.fail(node, "xid-63", "reset")
    world.advance(MINUTE_MS)
    world.fail(node, "xid-79")
    world.advance(20_000)
    assert world.where("train") not in ([], [node])
    assert world.provider.deeds == [("reboot", node)]


def test_a_process_that_cannot_be_killed_does_not_hold_up_the_reboot(local):
    world = local()
    (node,) = running(world, "train")
    world.engine.live[0].hangs_ms = 100 * HOUR_MS
    world.fail(node, "xid-95", "reset")
    world.advance(HOUR_MS)
    assert world.provider.deeds == [("reboot", node)]
    assert world.where("train")
    assert is_all_in_service(world)


@pytest.mark.parametrize(("before_s", "state"), [(0, "running"), (20, "running"), (90, "failed")])
def test_a_job_that_crashed_just_before_the_fault_was_known_is_requeued(fleet, before_s, state):
    world = fleet()
    (node,) = running(world, "train", work_s=600, exit_code=1)
    world.engine.live[0].finishes_ms = world.now_ms + 1
    world.advance(1 + before_s * 1000) if before_s else world.pass_unwatched(1)
    world.fail(node, "xid-79")
    world.advance(MINUTE_MS)
    assert world.states()["train"] == state
    hours(world)
    (row,) = [one for one in world.usage(["workload"]).rows if one.workload == "train"]
    assert (row.lost_to_faults_gpu_hours > 0) == (state == "running")


def test_an_event_that_is_sent_again_counts_once(local):
    world = local()
    world.fail("n1", "xid-109", cure=None)
    report = world.machines["n1"].report(world.now_ms)
    world.advance(HOUR_MS)
    world.restart()
    world.repairs.take("n1", report)
    world.advance(HOUR_MS)
    assert len(said(world, "fault")) == 1


def test_others_jobs_are_requeued_off_a_failed_node(cluster):
    world = cluster()
    job = world.sbatch("plain", gpus=8)
    world.advance(MINUTE_MS)
    node = job.placements[0].node
    world.fail(node, "xid-79")
    world.advance(MINUTE_MS)
    assert (job.restarts, job.placements[0].node != node) == (1, True)


def test_a_spare_runs_only_low_work_and_gives_it_up_when_needed(fleet):
    world = fleet(3, spares=1)
    running(world, "train", nodes=2)
    world.job("normal", gpus=8, work_s=60)
    assert running(world, "filler", priority="low") == ["n2"]
    assert world.states()["normal"] == "waiting"
    assert "spare" in world.show("normal").reason
    world.fail("n0", "xid-79")
    world.until(lambda: world.where("train") == ["n1", "n2"], MINUTE_MS)


def test_a_guarantee_moves_first_and_evicts_if_it_must(fleet):
    world = fleet(3)
    guarded(world, 8, 8)
    world.endpoint("chat", project="chat", guarantee="prod", gpus=8, replicas={"min": 1, "max": 1})
    running(world, "train", nodes=2, priority="high", project="default")
    (home,) = block_nodes(world)
    world.fail(home, "xid-79")
    world.advance(MINUTE_MS)
    assert block_nodes(world) == world.where("chat") != [home]
    assert (world.states()["chat"], world.states()["train"]) == ("ready", "waiting")
    world.advance(HOUR_MS)
    assert world.states()["train"] == "running"
    hours(world)


@pytest.mark.parametrize("in_guarantee", [False, True])
def test_a_replica_serves_until_its_successor_is_ready(fleet, in_guarantee):
    world = fleet()
    guarded(world, 2, 2)
    place = {"guarantee": "prod"} if in_guarantee else {}
    world.endpoint("chat", project="chat", gpus=2, replicas={"min": 1, "max": 1}, **place)
    world.advance(MINUTE_MS)
    (node,) = world.where("chat")
    world.command(commands.remedy, node, Action.REBOOT, "when-idle")
    for _ in range(60):
        world.advance(1000)
        assert any(one.task.ready for one in world.engine.live)
    assert world.provider.deeds == [("reboot", node)]
    world.advance(HOUR_MS)
    assert len(block_nodes(world)) == 1
    assert (len(world.where("chat")), world.states()["chat"]) == (1, "ready")
    if in_guarantee:
        assert world.where("chat") == block_nodes(world)


def test_an_admins_drain_stands_until_it_is_resumed(fleet):
    world = fleet()
    world.command(commands.drain, "n1", "new cables", "when-idle")
    world.fail("n1", "xid-79")
    world.advance(MINUTE_MS)
    world.restart()
    world.machines["n1"].boots_ms = world.now_ms
    world.advance(HOUR_MS)
    assert (world.node("n1").state, world.node("n1").reason) == ("down", "drained by owner: new cables")
    assert world.provider.deeds == []
    world.command(commands.resume, "n1")
    assert is_all_in_service(world)


def test_gpupool_undoes_only_its_own_drains(cluster):
    world = cluster()
    world.engine.nodes["n1"] = replace(world.engine.nodes["n1"], state=NodeState.DRAINING, reason="bios")
    world.fail("n1", "xid-79")
    world.advance(HOUR_MS)
    assert "someone else has taken it out of service (bios)" in world.node("n1").reason
    assert world.provider.deeds == []
    world.command(commands.resume, "n1")
    assert (world.node("n1").state, world.node("n1").reason) == ("draining", "bios")
    with pytest.raises(Conflict, match="undoes only its own drains"):
        world.command(commands.resume, "n1")


def test_a_mistyped_node_is_named(local):
    with pytest.raises(NotFound, match="Did you mean"):
        local().command(commands.resume, "n11")


def test_no_spare_is_kept_from_a_guarantee(fleet):
    world = fleet(2, spares=1)
    guarded(world, 16, 8)
    assert (block_nodes(world), set(world.node_states().values())) == (["n0", "n1"], {"ready"})


@pytest.mark.parametrize("rule", ["xid-79", "xid-64"])
def test_a_gang_keeps_its_sound_nodes_and_gets_the_spare_however_long_the_queue(fleet, rule):
    world = fleet(4, spares=1)
    running(world, "train", nodes=3, save_s=20)
    for number in range(5):
        world.job(f"small{number}", gpus=2)
    if world.engine.cluster:
        world.sbatch("plain", gpus=8)
    world.fail("n1", rule, "replace")
    world.until(lambda: world.where("train") == ["n0", "n2", "n3"], MINUTE_MS)
    assert [one.launch.name for one in world.engine.history.values()] == ["train", "train"]
    world.advance(1000)
    assert not any(node.is_kept for node in world.pool.nodes.values())


def test_nodes_are_not_kept_for_long_for_a_gang_that_has_no_room(fleet):
    world = fleet(2)
    running(world, "train", nodes=2)
    world.job("small", gpus=2)
    world.fail("n1", "xid-79")
    assert 30_000 < world.until(lambda: world.where("small"), MINUTE_MS) < 40_000
