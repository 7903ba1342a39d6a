"""The caps, the hold and the observe modes."""

from gpupool.control.repair import commands
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from tests.repair.moments import is_all_in_service, running, said


def out_of_service(world):
    return sorted(name for name, one in world.pool.repairs.items() if one.fault and one.step != "queued")


def test_no_more_nodes_are_drained_than_the_cap_allows_and_fatal_faults_go_first(fleet):
    world = fleet(20, hold_at=100)
    for name, rule in (("n1", "xid-109"), ("n2", "xid-109"), ("n3", "xid-109"), ("n4", "xid-79")):
        world.fail(name, rule, cure=None)
    world.settle()
    assert out_of_service(world) == ["n1", "n4"]
    assert "the cap of 2 drained nodes is reached" in world.node("n2").reason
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
