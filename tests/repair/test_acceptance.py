"""When nodes are tested, and what follows from the results."""

from dataclasses import replace

from gpupool.control.repair import commands
from gpupool.domain.health.rule import Action
from gpupool.domain.node import NodeState
from gpupool.domain.specs.groundwork import Groundwork
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from tests.repair.moments import hours, is_all_in_service, running, said, step_of
from tests.simulation.fleet import ClusterFleet
from tests.simulation.machine import Machine
from tests.simulation.world import make_nodes


def exams(world):
    found = (one for one in world.engine.history.values() if one.is_exam)
    return [sorted(place.node for place in one.launch.placements) for one in found]


def ask_for_test(world, name):
    world.command(commands.test, name, "standard", "when-idle")
    world.advance(3 * HOUR_MS)


def test_a_pair_that_fails_is_repeated_with_another_partner_to_find_the_culprit(fleet):
    for culprit in ("n0", "n3"):
        world = fleet()
        world.ail(culprit, "all-reduce-slow", "reboot", is_reported=False, shows_in_pairs=True)
        ask_for_test(world, "n3")
        assert exams(world)[:3] == [["n3"], ["n0", "n3"], ["n1", "n3"]]
        assert world.provider.deeds == [("reboot", culprit)]
        assert is_all_in_service(world)


def test_a_node_slower_than_its_peers_is_found_out(fleet):
    world = fleet()
    world.machines["n3"].speed = 600.0
    for name in world.machines:
        ask_for_test(world, name)
    assert world.provider.deeds == [("reboot", "n3")]
    assert said(world, "needs-person")[0].startswith("gpu-slow")


def lend_partner(world):
    world.fail("n1", "xid-79")
    world.until(lambda: step_of(world, "n0") == "partner", HOUR_MS)
    world.advance(10_000)


def test_a_partner_that_someone_else_sets_down_is_done_without(cluster):
    world = cluster()
    lend_partner(world)
    world.engine.set_node("n0", NodeState.DOWN)
    world.advance(20 * MINUTE_MS)
    assert (world.node_states()["n1"], world.pool.repairs) == ("ready", {})


def test_a_partner_that_vanishes_is_lost_like_any_node(cluster):
    world = cluster()
    lend_partner(world)
    world.power_off("n0")
    world.advance(HOUR_MS)
    assert world.provider.deeds == [("reboot", "n1"), ("reboot", "n0")]
    assert is_all_in_service(world)


def test_two_bad_partners_do_not_get_a_sound_node_replaced(cluster):
    world = cluster(6)
    for name in ("n0", "n1"):
        world.ail(name, "all-reduce-slow", "replace", is_reported=False, shows_in_pairs=True)
    ask_for_test(world, "n5")
    assert (world.provider.deeds, is_all_in_service(world)) == ([], True)


def test_new_nodes_that_all_fail_alike_are_held(cluster):
    world = cluster()
    for node in make_nodes(4, 8, prefix="m"):
        world.engine.nodes[node.name], world.machines[node.name] = node, Machine(node.name, 8, world.now_ms)
        world.ail(node.name, "dcgm-unexplained", None, is_reported=False)
    world.advance(DAY_MS)
    assert (world.provider.deeds, len(said(world, "hold", "dcgm-unexplained"))) == ([], 1)


def test_a_replacement_that_an_admin_asked_for_is_always_tested(local):
    world = local(tests={"new_nodes": False})
    world.command(commands.remedy, "n1", Action.REPLACE, "when-idle")
    world.advance(HOUR_MS)
    assert exams(world)[0] == ["n1"]


def test_a_failed_test_repairs_nothing_on_a_node_that_an_admin_has_drained(fleet):
    world = fleet()
    world.command(commands.drain, "n1", "open", "when-idle")
    world.ail("n1", "port-down", None)
    ask_for_test(world, "n1")
    assert (world.provider.deeds, step_of(world, "n1")) == ([], "maintenance")
    assert "its test found port-down" in said(world, "repair")[-1]


def test_one_failed_test_is_not_believed(fleet):
    world = fleet()
    world.ail("n1", "dcgm-unexplained", None, is_reported=False)
    world.command(commands.test, "n1", "standard", "when-idle")
    world.until(lambda: any("It is run again" in one for one in said(world, "repair")), 10 * MINUTE_MS)
    world.heal("n1")
    world.advance(HOUR_MS)
    assert (said(world, "fault"), is_all_in_service(world)) == ([], True)


def test_a_test_that_could_not_run_is_no_failure_and_no_pass(fleet):
    world = fleet()
    world.machines["n1"].can_be_tested = False
    ask_for_test(world, "n1")
    assert said(world, "repair")[-1] == "it is in service: its test could not run: no driver"
    assert [one.result for one in world.pool.node_records["n1"].stages] == ["not-run"]


def real_fleet(**tests):
    nodes = [replace(one, virtual=False) for one in make_nodes(2, 8)]
    return ClusterFleet(nodes, {"health": {"tests": {"run_as": "tester"} | tests}})


def test_idle_nodes_are_tested_now_and_then():
    world = real_fleet(every="1d")
    (busy,) = running(world, "train")
    for _ in range(3 * 24 * 6 - 12):
        world.advance(10 * MINUTE_MS)
    assert exams(world) == [list({"n0", "n1"} - {busy})] * 2
    assert said(world, "fault") + said(world, "recovered") == []
    assert 0.5 < hours(world)["down"] < 0.6


def test_a_routine_test_passes_over_what_an_admin_has_waived():
    world = real_fleet(every="1d")
    world.provider.remedies = set()
    world.ail("n1", "pcie-narrow", None)
    world.advance(HOUR_MS)
    world.command(commands.resume, "n1")
    earlier = exams(world).count(["n1"])
    world.advance(DAY_MS)
    world.until(lambda: exams(world).count(["n1"]) > earlier, DAY_MS, 10 * MINUTE_MS)
    world.advance(HOUR_MS)
    assert is_all_in_service(world)


def test_a_routine_test_yields_to_real_work():
    world = real_fleet(every="1d")
    world.advance(DAY_MS)
    world.until(lambda: exams(world), HOUR_MS, 10_000)
    world.job("train", nodes=2, gpus=8, priority="low")
    assert world.until(lambda: world.where("train"), MINUTE_MS) < 15_000
    assert said(world, "repair") == ["it is in service: its test has given way to work"]


def test_a_new_node_takes_no_work_before_it_has_passed(cluster):
    world = cluster(1)
    running(world, "train")
    (_, node) = make_nodes(2, 8)
    world.engine.nodes["n1"], world.machines["n1"] = node, Machine("n1", 8, world.now_ms)
    world.job("next", gpus=8)
    world.advance(MINUTE_MS)
    assert (step_of(world, "n1"), world.where("next")) == ("test", [])
    world.advance(5 * MINUTE_MS)
    assert world.where("next") == ["n1"]


def test_in_a_built_cluster_a_node_that_cannot_be_tested_stays_out(cluster):
    world = cluster(1)
    world.pool.groundwork = Groundwork(name="lab", socket="", url="", gateway_url="", tester="tester")
    (_, node) = make_nodes(2, 8)
    world.engine.nodes["n1"], world.machines["n1"] = node, Machine("n1", 8, world.now_ms)
    world.machines["n1"].can_be_tested = False
    world.advance(30 * MINUTE_MS)
    assert (world.node("n1").state, "its test could not run" in said(world, "needs-person")[0]) == (
        "down",
        True,
    )
    world.machines["n1"].can_be_tested = True
    world.advance(70 * MINUTE_MS)
    assert world.node("n1").state == "ready"
