"""The real control loop over a cluster, under seeded faults. `cluster_scenario.py` replays a seed."""

import pytest

from gpupool.control import loop, whereabouts
from tests.simulation.cluster_scenario import ClusterScenario
from tests.simulation.seeds import play_all

SEEDS = range(12)


def test_one_more_seed():
    assert ClusterScenario(len(SEEDS)).play()["started"]


@pytest.mark.slow
def test_many_seeds_keep_the_promises_and_reach_every_kind_of_moment():
    seen = play_all(ClusterScenario, SEEDS)
    moments = ["evicted", "plain job evicted", "last resort", "reclaimed", "would_evict", "never started"]
    moments += ["step", "outage", "left", "crash before pin", "crash after pin", "crash after commit"]
    assert [one for one in moments if not seen[one]] == []


def touch_victims_first(patch):
    original = loop.ControlLoop._act

    def act(self, actions):
        self._engine.cluster.evict(actions.victims)
        original(self, actions)

    patch.setattr(loop.ControlLoop, "_act", act)


def trust_the_planned_gpus_of_a_step(patch):
    patch.setattr(whereabouts, "_swap_in_holder", lambda pool, run, given: run)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plant", "complaint"),
    [
        (touch_victims_first, "was touched before"),
        (trust_the_planned_gpus_of_a_step, "and on record as"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, plant, complaint):
    plant(monkeypatch)
    for seed in SEEDS:
        try:
            ClusterScenario(seed).play()
        except AssertionError as failure:
            if complaint in str(failure):
                return
    pytest.fail(f"no seed complained that it {complaint}")
