"""What must not get a sound machine replaced, and what must not be forgotten on the way."""

import pytest
from msgspec.structs import replace

from gpupool.control.repair import commands
from gpupool.domain.health.rule import Action
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from tests.repair.moments import is_all_in_service, said, step_of


def remedies(world):
    return [remedy for remedy, _ in world.provider.deeds]


def cut_off(world, name, duration_ms):
    world.power_off(name)
    world.advance(duration_ms)
    if world.machines[name].boots_ms is None:
        world.machines[name].is_on = True
        world.engine.dead.clear()


def test_a_machine_that_answers_after_its_reboot_is_not_replaced_for_its_agent(cluster):
    world = cluster()
    world.command(commands.remedy, "n1", Action.REBOOT, "when-idle")
    world.silence("n1")
    world.advance(HOUR_MS)
    assert remedies(world) == ["reboot"]
    assert "its agent has not reported" in said(world, "needs-person")[0]
    world.machines["n1"].has_monitor = True
    world.advance(HOUR_MS)
    assert is_all_in_service(world)


def test_a_reboot_does_not_time_out_while_the_control_plane_is_away(local):
    world = local()
    world.fail("n1", "xid-79")
    world.advance(MINUTE_MS)
    world.pass_unwatched(HOUR_MS)
    world.machines["n1"].boots_ms = world.now_ms + 20_000
    world.restart()
    world.advance(HOUR_MS)
    assert (remedies(world), is_all_in_service(world)) == (["reboot"], True)


def test_a_late_boot_calls_off_a_replacement_that_has_not_begun(fleet):
    world = fleet(max_replacements_per_hour=0)
    world.fail("n1", "xid-79")
    world.advance(MINUTE_MS)
    world.machines["n1"].boots_ms = world.now_ms + 30 * MINUTE_MS
    world.advance(HOUR_MS)
    assert (remedies(world), is_all_in_service(world)) == (["reboot"], True)


def test_reboots_that_an_admin_asked_for_and_faults_that_no_test_confirms_make_no_offender(local):
    world = local()
    for _ in range(5):
        world.command(commands.remedy, "n1", Action.REBOOT, "when-idle")
        world.fail("n2", "xid-109", cure=None)
        world.advance(HOUR_MS)
    world.fail("n1", "xid-63", "reset")
    world.advance(HOUR_MS)
    assert ("reset", "n1") in world.provider.deeds
    assert "replace" not in remedies(world)


@pytest.mark.parametrize("was_lost", [False, True])
def test_a_break_in_the_network_during_a_test_says_nothing_against_the_reboot(cluster, was_lost):
    world = cluster()
    world.power_off("n1") if was_lost else world.fail("n1", "xid-79")
    world.until(lambda: step_of(world, "n1") == "test", HOUR_MS)
    cut_off(world, "n1", 25_000)
    world.advance(HOUR_MS)
    assert said(world, "fault")[-1].startswith("also node-lost")
    assert (set(remedies(world)), is_all_in_service(world)) == ({"reboot"}, True)


def test_a_node_cannot_give_another_its_history(local):
    world = local()
    liar, report = world.machines["n2"], world.machines["n2"].report
    liar.report = lambda now_ms: replace(
        report(now_ms), hardware=liar.hardware + world.machines["n1"].hardware
    )
    for name in ("n2", "n1"):
        world.fail(name, "xid-79")
        world.advance(HOUR_MS)
    assert remedies(world) == ["reboot", "reboot"]


def test_a_monitor_that_goes_blind_again_and_again_raises_one_alert(local):
    world = local()
    for blind in [("no driver",), ()] * 100:
        world.machines["n1"].blind = blind
        world.repairs.take("n1", world.machines["n1"].report(world.now_ms))
    assert len(said(world, "unknown")) == len(said(world, "health")) == 1


def test_a_line_in_the_log_is_not_forgotten_when_a_later_condition_ends(cluster):
    world = cluster(max_fatal_percent=0)
    world.fail("n1", "xid-95", "reset")
    cut_off(world, "n1", 30_000)
    world.advance(HOUR_MS)
    assert world.node("n1").health == "faulty"


@pytest.mark.parametrize(("rule", "deeds"), [("xid-95", ["reset"]), ("xid-109", [])])
def test_a_line_in_the_log_is_taken_up_while_the_node_waits_for_a_person(cluster, rule, deeds):
    world = cluster()
    world.ail("n1", "disk-full", None)
    world.advance(HOUR_MS)
    world.fail("n1", rule, cure=None)
    world.advance(MINUTE_MS)
    world.heal("n1")
    world.advance(HOUR_MS)
    assert (remedies(world), is_all_in_service(world)) == (deeds, True)


def test_a_node_that_cannot_be_rebooted_returns_when_its_condition_ends(fleet):
    world = fleet()
    world.provider.remedies = set()
    world.ail("n1", "port-down", None)
    world.advance(DAY_MS)
    world.heal("n1")
    world.advance(HOUR_MS)
    assert is_all_in_service(world)


def test_repairs_and_drains_outlast_stopping_all_work(cluster):
    world = cluster()
    world.command(commands.drain, "n1", "bad fan", "when-idle")
    world.fail("n2", "xid-64", "replace")
    world.advance(MINUTE_MS)
    world.pool.is_winding_down = True
    world.advance(MINUTE_MS)
    world.restart()
    world.settle()
    assert (step_of(world, "n1"), step_of(world, "n2")) == ("maintenance", "replace")
