"""What users of other tools have reported, each as the rule that it teaches."""

import pytest

from gpupool.control.repair import commands
from gpupool.domain.errors import Unavailable
from gpupool.domain.health.rule import Action
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from tests.repair.moments import is_all_in_service, running, said, step_of


def shut_down(world, name, back_after_ms):
    machine = world.machines[name]
    machine.is_shutting_down, machine.spoke_ms = True, None
    world.fail(name, "xid-79", cure=None)
    world.settle()
    world.power_off(name)
    machine.boots_ms = back_after_ms and world.now_ms + back_after_ms


def test_a_planned_reboot_causes_no_repair(fleet):
    world = fleet(8)
    for name in world.machines:
        shut_down(world, name, 6 * MINUTE_MS)
    world.advance(6 * MINUTE_MS)
    for name in world.machines:
        world.fail(name, "sxid-20034", cure=None)
        world.ail(name, "fabric-not-ready", None)
    world.advance(3 * MINUTE_MS)
    for name in world.machines:
        world.heal(name)
    world.advance(HOUR_MS)
    assert (said(world, "fault"), said(world, "unknown"), world.provider.deeds) == ([], [], [])
    assert {world.node(name).health for name in world.machines} == {"healthy"}


def test_a_node_that_never_returns_from_a_planned_reboot_is_lost(cluster):
    world = cluster()
    shut_down(world, "n1", None)
    world.pay_attention(22 * MINUTE_MS)
    world.advance(19 * MINUTE_MS)
    assert said(world, "fault") == []
    world.until(lambda: world.provider.deeds, 3 * MINUTE_MS)
    assert world.provider.deeds == [("reboot", "n1")]


def test_a_condition_that_outlasts_the_boot_grace_is_a_fault(fleet):
    world = fleet()
    shut_down(world, "n1", MINUTE_MS)
    world.advance(MINUTE_MS)
    world.ail("n1", "port-down", "reboot")
    assert world.until(lambda: said(world, "fault"), 6 * MINUTE_MS, 5000) == 5 * MINUTE_MS


@pytest.mark.parametrize("rule", ["xid-13", "xid-31", "xid-43", "xid-45", "xid-94"])
def test_an_applications_xid_drains_nothing(fleet, rule):
    world = fleet()
    (node,) = running(world, "train")
    for _ in range(50):
        world.fail(node, rule, cure=None)
        world.advance(MINUTE_MS)
    assert is_all_in_service(world)
    assert (world.show("train").restarts, said(world, "fault")) == (0, [])
    assert len(said(world, "health")) <= 1


def no_provider(world):
    world.provider.remedies = set()


def broken_provider(world):
    world.provider.error = Unavailable("the controller does not answer")


def no_test(world):
    world.machines["n1"].can_be_tested = False


def no_delivery(world):
    world.ail("n1", "memory-unrepairable", "replace")
    world.provider.delivery_ms = lambda name: None


@pytest.mark.parametrize("mishap", [no_provider, broken_provider, no_test, no_delivery])
def test_every_quarantine_asks_for_a_person_once_and_has_a_way_out(fleet, mishap):
    world = fleet()
    mishap(world)
    world.fail("n1", "xid-79")
    world.advance(DAY_MS + HOUR_MS)
    assert len(said(world, "needs-person", "n1")) == 1
    assert world.node("n1").state in ("down", "replacing", "testing")
    assert world.node("n1").reason
    world.command(commands.resume, "n1")
    world.advance(HOUR_MS)
    assert is_all_in_service(world)


@pytest.mark.parametrize(
    ("mishap", "mend"),
    [
        (no_provider, lambda world: setattr(world.machines["n1"], "boots_ms", world.now_ms)),
        (broken_provider, lambda world: setattr(world.provider, "error", None)),
        (no_test, lambda world: setattr(world.machines["n1"], "can_be_tested", True)),
    ],
)
def test_a_quarantine_ends_by_itself_once_its_cause_has_gone(fleet, mishap, mend):
    world = fleet()
    mishap(world)
    world.fail("n1", "xid-79")
    world.advance(90 * MINUTE_MS)
    assert step_of(world, "n1") == "wait"
    mend(world)
    world.advance(2 * HOUR_MS)
    assert is_all_in_service(world)
    assert "tests passed" in said(world, "recovered")[0]


def test_a_silent_monitor_means_unknown_and_an_alert(fleet):
    world = fleet()
    (node,) = running(world, "train")
    world.silence(node)
    world.advance(HOUR_MS)
    assert (world.node(node).health, world.node(node).state) == ("unknown", "unknown")
    assert said(world, "unknown") == ["its health is unknown: its monitor has been silent for 35s"]
    assert (said(world, "fault"), world.where("train")) == ([], [node])
    world.machines[node].has_monitor = True
    world.settle()
    assert world.node(node).health == "healthy"


def test_a_hung_monitor_means_unknown_and_an_alert(fleet):
    world = fleet()
    world.machines["n1"].blind = ("the driver has not answered for 30s",)
    world.advance(HOUR_MS)
    assert (world.node("n1").health, world.node("n1").state) == ("unknown", "ready")
    assert said(world, "unknown") == ["its health is unknown: the driver has not answered for 30s"]


def test_nobody_is_lost_for_the_control_planes_own_absence(cluster):
    world = cluster()
    world.pass_unwatched(HOUR_MS)
    world.repairs.vigil.look()
    world.restart()
    world.repairs.vigil.look()
    world.advance(MINUTE_MS)
    assert said(world, "unknown") + said(world, "fault") == []


def test_after_a_fault_that_is_not_fatal_a_node_is_replaced_only_once_it_is_empty(fleet):
    world = fleet()
    (node,) = running(world, "train", save_s=40, grace="60s")
    left_behind = []
    world.on_remedy = lambda request: left_behind.extend([request.remedy, *world.engine.live_on(node)])
    world.ail(node, "memory-unrepairable", "replace")
    world.advance(30_000)
    assert (world.node(node).state, world.provider.deeds) == ("draining", [])
    world.advance(HOUR_MS)
    assert left_behind == ["replace"]
    assert world.engine.saved_work_ms[world.show("train").id] > 0
    assert is_all_in_service(world)


def test_a_replacement_that_an_admin_asks_for_waits_for_jobs_to_finish(fleet):
    world = fleet()
    (node,) = running(world, "train", work_s=7200)
    world.command(commands.remedy, node, Action.REPLACE, "when-idle")
    world.advance(HOUR_MS)
    assert world.provider.deeds == []
    world.advance(2 * HOUR_MS)
    assert (world.states()["train"], world.show("train").restarts) == ("succeeded", 0)
    assert world.provider.deeds == [("replace", node)]
    assert is_all_in_service(world)


def exchange_by_hand(world, name):
    world.machines[name].cure("replace")
    world.machines[name].boots_ms = world.now_ms


@pytest.mark.parametrize("by_admin", [False, True])
def test_a_replacement_inherits_no_drain(fleet, by_admin):
    world = fleet()
    no_provider(world)
    if by_admin:
        world.command(commands.drain, "n1", "bad board", "now")
    else:
        world.ail("n1", "memory-unrepairable", "replace")
    world.advance(10 * MINUTE_MS)
    assert world.node("n1").state == "down"
    exchange_by_hand(world, "n1")
    world.advance(20 * MINUTE_MS)
    assert is_all_in_service(world)


def test_history_follows_the_hardware_and_not_the_name(fleet):
    world = fleet()
    world.fail("n1", "xid-79")
    world.advance(HOUR_MS)
    machines = world.machines
    machines["n1"], machines["n2"] = machines["n2"], machines["n1"]
    machines["n1"].boots_ms = machines["n2"].boots_ms = world.now_ms
    world.advance(HOUR_MS)
    for name in ("n1", "n2"):
        world.fail(name, "xid-79")
        world.advance(2 * HOUR_MS)
    assert world.provider.deeds == [("reboot", "n1"), ("reboot", "n1"), ("replace", "n2")]
