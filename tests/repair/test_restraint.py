"""The caps, the hold and the observe modes."""

from gpupool.control.repair import commands
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from tests.repair.moments import guarantee, hours, is_all_in_service, running, said


def out_of_service(world):
    return sorted(name for name, one in world.pool.repairs.items() if one.fault and one.step != "queued")


def test_no_more_nodes_are_drained_than_the_cap_allows_and_fatal_faults_go_first(fleet):
    world = fleet(20, hold_at=100)
    for name, rule in (("n1", "xid-109"), ("n2", "xid-109"), ("n3", "xid-109"), ("n4", "xid-79")):
        world.fail(name, rule, cure=None)
    world.settle()
    assert out_of_service(world) == ["n1", "n4"]
    assert "the cap of 2 nodes out for faults is reached" in world.node("n2").reason
    assert (world.node("n2").state, world.node("n2").health) == ("ready", "faulty")
    for _ in range(30):
        world.advance(MINUTE_MS)
        assert len(out_of_service(world)) <= 2
    assert (len(said(world, "recovered")), len(said(world, "hold"))) == (4, 2)


def test_replacements_keep_to_their_rate_across_a_restart(fleet):
    world = fleet(10, hold_at=100, max_drained_percent=50, max_replacements_per_hour=2)
    for name in ("n1", "n2", "n3"):
        world.fail(name, "xid-64", "replace")
    world.advance(30 * MINUTE_MS)
    world.restart()
    world.advance(29 * MINUTE_MS)
    assert len(world.provider.deeds) == 2
    assert len(said(world, "hold")) == 1
    world.advance(2 * MINUTE_MS)
    assert len(world.provider.deeds) == 3


def test_one_fault_on_many_nodes_is_held_until_a_person_has_looked(fleet):
    world = fleet(10, max_drained_percent=100)
    names = ["n1", "n2", "n3", "n4", "n5"]
    for name in names:
        world.fail(name, "xid-119")
    world.advance(HOUR_MS)
    world.restart()
    world.advance(5 * HOUR_MS)
    assert (out_of_service(world), world.provider.deeds) == ([], [])
    (hold,) = said(world, "hold", "xid-119")
    assert hold.startswith("5 nodes show it at once")
    world.fail("n9", "xid-79")
    world.advance(HOUR_MS)
    assert world.provider.deeds == [("reboot", "n9")]
    for name in names:
        world.command(commands.proceed, name)
    world.advance(2 * HOUR_MS)
    assert is_all_in_service(world)


def test_a_hold_ends_with_its_condition(fleet):
    world = fleet(10, max_drained_percent=100)
    for name in world.machines:
        world.ail(name, "port-down", None)
    world.advance(HOUR_MS)
    for name in world.machines:
        world.heal(name)
    world.settle()
    assert is_all_in_service(world)
    assert set(said(world, "recovered")) == {"port-down is over, and the node was never drained"}


def test_a_hold_leaves_no_node_behind(fleet):
    world = fleet(10, max_drained_percent=100)
    for name in ("n1", "n2", "n3"):
        world.ail(name, "port-down", "reboot")
        world.advance(MINUTE_MS)
    world.advance(HOUR_MS)
    assert (out_of_service(world), world.provider.deeds) == (["n1", "n2"], [])
    world.heal("n1")
    world.advance(HOUR_MS)
    assert sorted(world.provider.deeds) == [("reboot", "n2"), ("reboot", "n3")]
    assert is_all_in_service(world)


def test_nodes_behind_a_dead_switch_are_not_rebooted(cluster):
    world = cluster(10, max_drained_percent=100)
    names = ["n1", "n2", "n3", "n4"]
    for name in names:
        world.power_off(name)
        world.advance(1000)
    world.advance(10 * MINUTE_MS)
    assert len(said(world, "hold", "node-lost")) == 1
    assert len(world.provider.deeds) <= 2
    for name in names:
        world.machines[name].is_on = True
    world.engine.dead.clear()
    world.advance(HOUR_MS)
    assert is_all_in_service(world)


def test_in_observe_mode_a_fault_is_only_told(fleet):
    world = fleet(mode="observe")
    (node,) = running(world, "train")
    world.fail(node, "xid-79")
    world.advance(MINUTE_MS)
    assert said(world, "fault")[0].endswith("It calls for a reboot, but is only observed")
    assert (world.where("train"), world.node(node).health) == ([node], "warned")
    assert is_all_in_service(world)


def test_a_site_can_observe_or_change_one_rule(local):
    world = local(rules={"xid-79": "observe", "xid-13": "reboot"})
    world.fail("n1", "xid-79", cure=None)
    world.fail("n2", "xid-13")
    world.advance(HOUR_MS)
    assert world.provider.deeds == [("reboot", "n2")]


def test_hardware_that_fails_five_times_in_a_week_is_replaced(local):
    world = local()
    for _ in range(5):
        world.fail("n1", "xid-48", "reset")
        world.advance(24 * HOUR_MS)
    assert [remedy for remedy, _ in world.provider.deeds] == ["reset"] * 4 + ["replace"]


def test_a_fatal_fault_is_not_kept_waiting_by_a_gentle_drain(fleet):
    world = fleet(8)
    (node,) = running(world, "long")
    world.fail(node, "xid-63", "reset")
    world.advance(MINUTE_MS)
    other = min(set(world.machines) - {node})
    world.fail(other, "xid-79")
    world.settle()
    assert out_of_service(world) == sorted([node, other])


def test_fatal_faults_have_a_cap_of_their_own(fleet):
    world = fleet(4, hold_at=100)
    for name in world.machines:
        world.fail(name, "xid-79")
    world.settle()
    assert len(out_of_service(world)) == 2
    assert "the cap of 2 nodes out for fatal faults" in world.node("n3").reason


def test_a_node_that_an_admin_has_taken_over_uses_up_no_cap(local):
    world = local(8)
    world.fail("n1", "xid-64", "replace")
    world.settle()
    world.command(commands.drain, "n1", "sent back", "when-idle")
    world.fail("n2", "xid-109", cure=None)
    world.advance(HOUR_MS)
    assert len(said(world, "recovered", "n2")) == 1


def test_a_hold_for_one_fault_does_not_hold_another(fleet):
    world = fleet(10, max_drained_percent=50)
    for name in ("n1", "n2", "n3", "n4"):
        world.ail(name, "port-down", "reboot")
    world.advance(MINUTE_MS)
    world.fail("n1", "xid-79")
    world.advance(HOUR_MS)
    assert (world.provider.deeds, world.node("n1").health) == ([("reboot", "n1")], "healthy")


def test_a_fault_that_outlasts_a_replacement_gets_no_second_without_a_person(local):
    world = local()
    world.ail("n1", "memory-unrepairable", None)
    world.advance(DAY_MS)
    assert world.provider.deeds == [("replace", "n1")]
    assert "the cause may lie elsewhere" in said(world, "needs-person")[0]
    world.command(commands.proceed, "n1")
    world.advance(DAY_MS)
    assert world.provider.deeds == [("replace", "n1")] * 2


def test_leave_to_drain_is_no_leave_to_replace(local):
    world = local(max_drained_percent=0, max_replacements_per_hour=0)
    world.ail("n1", "port-down", "replace")
    for deeds in ([], ["reboot"], ["reboot", "replace"]):
        world.advance(DAY_MS)
        assert [remedy for remedy, _ in world.provider.deeds] == deeds
        if world.pool.repairs:
            world.command(commands.proceed, "n1")
    assert is_all_in_service(world)


def test_a_drain_that_comes_late_spares_the_work_of_a_machine_that_has_booted_since(local):
    world = local(1, max_fatal_percent=0, max_drained_percent=0)
    world.fail("n0", "xid-79")
    world.settle()
    world.machines["n0"].boots_ms = world.now_ms
    running(world, "buggy", work_s=60, exit_code=1)
    world.advance(MINUTE_MS)
    running(world, "good", work_s=3600)
    world.command(commands.proceed, "n0")
    world.advance(2 * HOUR_MS)
    assert world.states() == {"buggy": "failed", "good": "succeeded"}
    assert world.show("good").restarts == 0


def test_a_fatal_fault_that_is_held_closes_its_node_and_spares_its_jobs(fleet):
    world = fleet(6)
    busy = [*running(world, "first", gpus=4, nodes=3)]
    for name in busy:
        world.fail(name, "xid-79")
    world.advance(MINUTE_MS)
    assert {world.node(name).state for name in busy} == {"draining"}
    assert "it takes no new work" in world.node(busy[0]).reason
    assert set(running(world, "second", gpus=4, nodes=3)).isdisjoint(busy)
    world.restart()
    world.advance(HOUR_MS)
    assert (world.where("first"), world.provider.deeds) == (busy, [])
    assert hours(world)["down"] > 12
    for name in busy:
        world.command(commands.proceed, name)
    world.advance(HOUR_MS)
    assert is_all_in_service(world)


def test_no_more_are_closed_than_the_fatal_cap_allows_and_guarantees_come_off_first(local):
    world = local(6, guarantee(8, 8), max_fatal_percent=20)
    world.command(commands.drain, "n0", "to move the block", "now")
    world.command(commands.resume, "n0")
    world.endpoint("chat", project="chat", guarantee="prod", gpus=8)
    world.advance(MINUTE_MS)
    (home,) = world.where("chat")
    faulty = sorted({"n0", "n1", "n2", "n3", home})
    for name in faulty:
        world.fail(name, "xid-79")
    world.advance(MINUTE_MS)
    assert home != faulty[0]
    assert [name for name, state in world.node_states().items() if state != "ready"] == [home]
    assert world.where("chat") != [home]
