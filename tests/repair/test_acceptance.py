"""When nodes are tested, and what follows from the results."""

from dataclasses import replace

from gpupool.control.repair import commands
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
    assert world.provider.deeds == [("reboot", "n3"), ("replace", "n3")]
    assert said(world, "fault")[0].startswith("gpu-slow")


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
