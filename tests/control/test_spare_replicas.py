"""The replicas that low-priority keys call for, on one machine and on a cluster."""

import random

import pytest

from gpupool.control.endpoints.load_watch import LoadWatch
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from gpupool.domain.wire.traffic import low_load_id
from tests.simulation import cluster_checks
from tests.simulation.cluster_world import ClusterWorld
from tests.simulation.world import World, make_nodes

POLICY = {"teams": {"a": {"projects": ["default"], "max_priority": "serving"}}}
CHAT = {"replicas": {"min": 1, "max": 4}, "target_concurrency": 10, "priority": "serving"}


@pytest.fixture(params=[World, ClusterWorld], ids=["local", "cluster"])
def make(request):
    def make(gpus, **chat):
        guarantee = {"project": "default", "gpus": 2, "gpu_type": "h100"}
        guarantee |= {"run_as": "svc"} if request.param is ClusterWorld else {}
        guarantees = {"g": guarantee} if "guarantee" in chat else {}
        world = request.param(make_nodes(1, gpus), POLICY | {"guarantees": guarantees})
        world.advance(MINUTE_MS)
        world.endpoint("chat", **CHAT | chat)
        world.advance(MINUTE_MS)
        return world

    return make


def load(world, production, low, minutes=2):
    chat = world.show("chat").id
    world.gateway.load = {chat: production, low_load_id(chat): low}
    world.advance(minutes * MINUTE_MS)


def replicas(world):
    """The priority of each by its number, which the policy must agree with."""
    runs = [run for run in world.pool.runs_of(world.show("chat").id) if run.stop_cause is None]
    for run in runs:
        assert world.pool.state.holdings[run.demand_id].demand.ask.priority == run.priority.level
    return {run.attempt: str(run.priority) for run in runs}


def job(world, name, **spec):
    world.job(name, **spec)
    world.advance(2 * MINUTE_MS)


def test_they_take_free_gpus_and_never_evict_claim_or_hold(make):
    world = make(3)
    job(world, "batch", priority="low")
    save, claims = world.pool.save_reservation, []
    world.pool.save_reservation = lambda claim: claims.append(claim) or save(claim)
    load(world, 5, 500, minutes=300)
    assert replicas(world) == {1: "serving", 2: "low"}
    assert (claims, world.pool.state.holds, world.events("evicted")) == ([], {}, [])
    shown = world.show("chat")
    assert (shown.state, shown.reason, shown.ready_replicas, shown.replicas) == ("ready", None, 2, 2)


def test_they_give_way_to_a_job_come_back_after_it_and_go_with_their_load(make):
    world = make(3)
    load(world, 5, 500)
    world.restart()
    job(world, "train", gpus=2, work_s=1800)
    assert (replicas(world), world.states()) == ({1: "serving"}, {"chat": "ready", "train": "running"})
    world.advance(HOUR_MS)
    assert replicas(world) == {1: "serving", 4: "low", 5: "low"}
    load(world, 5, 0, minutes=7)
    assert replicas(world) == {1: "serving"}
    assert world.verify().passed


def test_production_takes_them_over_without_a_start_and_does_not_hand_them_back(make):
    world = make(3)
    load(world, 5, 500)
    load(world, 15, 500, minutes=0)
    assert replicas(world) == {1: "serving", 2: "serving", 3: "low"}
    world.restart()
    job(world, "train", gpus=2, priority="high")
    assert (replicas(world)[2], world.states()["train"]) == ("serving", "waiting")
    load(world, 5, 500, minutes=10)
    assert (replicas(world), world.states()["train"]) == ({1: "serving"}, "running")


def test_on_a_cluster_the_ledger_has_the_endpoints_priority_from_the_takeover_on():
    world = ClusterWorld(make_nodes(1, 2), POLICY)
    world.endpoint("chat", **CHAT)
    load(world, 5, 500, minutes=60)
    world.plane.catch_up_books()
    (job,) = (one for one in world.engine.batch.running if one.level == 0)
    taken_ms = world.now_ms
    load(world, 15, 0)
    for _ in range(2):
        world.plane.catch_up_books()
        spans = world.store.readings.spans_under(f"run/sacct/{job.number}-")
        assert sorted((one.start_ms, one.end_ms, one.fact.priority) for one in spans) == [
            (job.started_ms, taken_ms, "low"),
            (taken_ms, None, "serving"),
        ]
        world.restart()
    load(world, 5, 0, minutes=10)
    cluster_checks.check_ledger(world)


def test_production_evicts_for_itself_while_spare_ones_wait(make):
    world = make(2)
    job(world, "train")
    load(world, 5, 500)
    load(world, 15, 500)
    assert (replicas(world), world.states()["train"]) == ({1: "serving", 2: "serving"}, "waiting")


def test_they_wake_an_endpoint_only_on_free_gpus(make):
    world = make(1, replicas={"min": 0, "max": 2})
    job(world, "batch", priority="low", work_s=1800)
    load(world, 0, 1)
    shown = world.show("chat")
    assert (shown.state, shown.reason_code, replicas(world)) == ("idle", "low_priority", {})
    world.advance(HOUR_MS)
    assert (world.states(), replicas(world)) == ({"chat": "ready", "batch": "succeeded"}, {1: "low"})


def test_they_stay_out_of_the_guarantee_until_production_needs_them(make):
    def standings():
        return sorted(run.standing for run in world.show("chat").runs if run.standing)

    world = make(3, guarantee="g")
    load(world, 5, 500)
    assert standings() == ["borrowed", "guaranteed"]
    load(world, 15, 0, minutes=10)
    assert standings() == ["guaranteed"] * 2


@pytest.mark.parametrize("priority", ["low", "serving"])
def test_an_update_gets_their_gpus_first(make, priority):
    world = make(2, priority=priority)
    load(world, 5, 500)
    world.endpoint("chat", **CHAT | {"priority": priority}, env={"V": 2})
    for _ in range(120):
        world.advance(1000)
        assert world.show("chat").ready_replicas
    assert (replicas(world), world.show("chat").state) == ({3: priority, 4: "low"}, "ready")


def test_a_trial_does_not_make_one_firm(make):
    world = make(1, replicas={"min": 0, "max": 1})
    load(world, 0, 5)
    world.endpoint("chat", **CHAT | {"replicas": {"min": 0, "max": 1}}, env={"V": 2})
    world.advance(2 * MINUTE_MS)
    assert (replicas(world), len(world.events("rolled_out"))) == ({2: "low"}, 1)


def test_whatever_comes_and_goes_production_ends_up_with_what_it_needs(make):
    world, dice = make(5, guarantee="g"), random.Random(1)
    for step in range(40):
        load(world, dice.randrange(40), dice.choice([0, 15, 500]), minutes=0)
        match dice.randrange(6):
            case 0:
                world.job(f"job{step}", work_s=200, priority=dice.choice(["low", "normal"]))
            case 1:
                world.endpoint("chat", **CHAT, guarantee="g", env={"V": step})
            case 2:
                world.restart()
        world.advance(dice.choice([0, 1000, 20_000, 6 * MINUTE_MS]))
    load(world, 25, 500, minutes=60)
    assert sorted(replicas(world).values()) == ["low", "serving", "serving", "serving"]
    assert (world.show("chat").state, world.events("rolled_back")) == ("ready", [])


def test_low_load_calls_for_a_cycle_only_when_it_needs_another_replica():
    world = World(make_nodes(1, 4), POLICY)
    chat, watch = world.endpoint("chat", **CHAT), LoadWatch(world.pool, world.gateway)
    news = []
    for low in (1, 9, 11):
        world.gateway.load = {low_load_id(chat.id): low}
        news.append(watch.has_news())
    assert news == [True, False, True]
