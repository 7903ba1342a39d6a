"""Which story each seed is, and how to play many."""

from collections import Counter

from tests.simulation.cluster_scenario import ClusterScenario
from tests.simulation.keeper_scenario import KeeperScenario
from tests.simulation.kubernetes_scenario import KubernetesScenario
from tests.simulation.remote_scenario import RemoteScenario
from tests.simulation.repair_scenario import ClusterRepairScenario, RepairScenario
from tests.simulation.scenario import Scenario

KINDS = {
    "machine": Scenario,
    "remote": RemoteScenario,
    "kubernetes": KubernetesScenario,
    "cluster": ClusterScenario,
    "repair": RepairScenario,
    "cluster-repair": ClusterRepairScenario,
    "keeper": KeeperScenario,
}
_BY_LAST_DIGIT = (
    *("machine", "machine", "remote", "kubernetes", "cluster"),
    *("cluster", "repair", "cluster-repair", "keeper", "keeper"),
)


def kind_of(seed):
    return _BY_LAST_DIGIT[seed % 10]


def play(seed):
    """Returns how often each kind of moment came."""
    try:
        return KINDS[kind_of(seed)](seed).play()
    except Exception as failure:
        failure.add_note(f"replay it with: python -m tests.simulation {seed}")
        raise


def play_all(seeds):
    return sum(map(play, seeds), Counter())
