"""The node loop where Soperator runs the cluster, with a provider that could do everything."""

from dataclasses import replace

import pytest

from gpupool.control.repair import commands
from gpupool.domain.errors import Conflict
from gpupool.domain.health.rule import Action
from gpupool.domain.node import NodeState
from gpupool.domain.units import DAY_MS, HOUR_MS
from tests.repair.moments import is_all_in_service, said, step_of


@pytest.fixture
def world(cluster, monkeypatch):
    """Soperator has the nodes in its `taken`."""
    world = cluster(tests={"run_as": "tester", "every": 0})
    world.taken, observe = set(), world.engine.observe
    drained = {"state": NodeState.DOWN, "stage": "wait", "cause": "soperator-health-check"}

    def under_soperator():
        seen = observe()
        nodes = tuple(replace(one, **drained) if one.name in world.taken else one for one in seen.nodes)
        return replace(seen, nodes=nodes, soperators_nodes=frozenset(world.taken))

    monkeypatch.setattr(world.engine, "observe", under_soperator)
    world.settle()
    return world


def test_a_repair_waits_even_with_an_admins_leave_and_goes_on_if_the_node_comes_back_uncured(world):
    world.taken.add("n1")
    world.fail("n1", "xid-79")
    world.advance(HOUR_MS)
    world.command(commands.proceed, "n1")
    world.restart()
    world.advance(DAY_MS)
    assert (world.provider.deeds, step_of(world, "n1")) == ([], "drain")
    world.taken.clear()
    world.advance(HOUR_MS)
    assert world.provider.deeds == [("reboot", "n1")]
    assert is_all_in_service(world)


def test_a_test_is_called_off_and_run_once_the_node_is_back(world):
    world.command(commands.test, "n1", "standard", "when-idle")
    world.until(lambda: world.engine.live, HOUR_MS)
    world.taken.add("n1")
    world.advance(DAY_MS)
    assert (list(world.engine.live), world.pool.record_of("n1").tested_ms) == ([], None)
    with pytest.raises(Conflict, match="until Soperator gives it back"):
        world.command(commands.remedy, "n1", Action.REBOOT, "now")
    world.taken.clear()
    world.advance(HOUR_MS)
    assert world.pool.record_of("n1").tested_ms
    assert is_all_in_service(world)


def test_a_replacement_is_asked_of_a_person_and_never_of_the_provider(world):
    world.ail("n1", "memory-unrepairable", "replace")
    world.advance(DAY_MS)
    (asked,) = said(world, "needs-person")
    assert 'NodeName=n1 State=DRAIN Reason="[hardware_problem]' in asked
    assert world.provider.deeds == []


def test_the_silence_of_a_node_that_it_has_is_no_news(world):
    world.taken.add("n1")
    world.settle()
    world.power_off("n1")
    world.advance(HOUR_MS)
    assert (said(world, "unknown"), world.pool.repairs) == ([], {})
