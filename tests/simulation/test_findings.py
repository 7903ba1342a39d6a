"""Faults that seeds or reviews have found, each in its smallest form."""

import pytest

from gpupool.control.views.pool_views import Whereabouts, pool_status
from gpupool.domain.errors import Unavailable
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from gpupool.domain.wire.traffic import low_load_id
from tests.repair.moments import running, said
from tests.simulation.cluster_world import ClusterWorld
from tests.simulation.fleet import ClusterFleet, LocalFleet
from tests.simulation.seeds import play
from tests.simulation.world import World, make_nodes
from tests.support.keeping import Rig

TEAMS = {"teams": {"a": {"projects": ["default"], "max_priority": "serving", "quota": 2}}}


@pytest.mark.parametrize("kind", [LocalFleet, ClusterFleet])
def test_a_job_accepted_while_the_spare_was_in_use_gets_it(kind):
    world = kind(make_nodes(3, 8), {"health": {"spares": 1}})
    world.fail("n0", "xid-79")
    world.settle()
    world.job("wide", work_s=60, gpus=8, nodes=3)
    world.advance(HOUR_MS)
    assert world.states() == {"wide": "succeeded"}
    assert sorted(world.node_states().values()) == ["ready", "ready", "spare"]


def test_a_node_that_keeps_reporting_other_gpus_is_told_of_once_and_keeps_its_faults():
    world = LocalFleet(make_nodes(2, 8))
    for _ in range(100):
        world.machines["n1"].serial += 1
        world.advance(5 * MINUTE_MS)
    assert len(said(world, "health", "n1")) == 4
    assert len([one for one in world.plane.events(0, 10**6) if one.subject == "n1"]) < 40
    (told,) = said(world, "needs-person", "n1")
    assert "no two machines have its name" in told
    world.fail("n1", "xid-79")
    world.machines["n1"].serial += 1
    world.settle()
    assert world.node("n1").health == "faulty"
    world.advance(DAY_MS)
    assert world.pool.record_of("n1").hardware == world.machines["n1"].hardware


def with_a_spare_replica():
    world = World(make_nodes(1, 3), TEAMS)
    chat = world.endpoint("chat", replicas={"min": 1, "max": 2}, target_concurrency=10, priority="serving").id
    world.gateway.load = {chat: 5, low_load_id(chat): 500}
    world.advance(HOUR_MS)
    return world, chat


def test_a_spare_replica_that_production_takes_over_has_its_priority_from_then_on():
    world, chat = with_a_spare_replica()
    world.gateway.load = {chat: 15}
    world.advance(HOUR_MS)
    spans = sorted(world.store.spans_of([f"run/{chat}-2"]), key=lambda one: one.start_ms)
    assert [(one.fact.priority, one.start_ms - world.began_ms) for one in spans] == [
        ("low", 0),
        ("serving", HOUR_MS),
    ]
    assert world.usage().gpu_hours["used"] == 4
    assert world.verify().passed


def test_a_replica_that_had_ended_before_it_was_taken_over_is_charged_no_longer():
    world, chat = with_a_spare_replica()
    world.advance(HOUR_MS)
    world.gateway.load = {chat: 15}
    world.advance(1000)
    world.set_clock(-HOUR_MS - 1000)
    world.engine.lose(world.engine.processes[f"{chat}-2"])
    world.advance(2 * HOUR_MS)
    assert [one.end_ms - world.began_ms for one in world.store.spans_of([f"run/{chat}-2"])] == [HOUR_MS]


@pytest.mark.parametrize("skew_ms", [-2 * MINUTE_MS, 2 * MINUTE_MS])
def test_a_clock_that_differs_from_the_clusters_makes_no_breach(skew_ms):
    world = ClusterFleet(make_nodes(1, 4), TEAMS)
    world.set_clock(skew_ms)
    world.advance(10 * MINUTE_MS)
    running(world, "victim", gpus=4)
    world.advance(10 * MINUTE_MS)
    world.apply(
        world.pool.spec.document() | {"guarantees": {"prod": {"gpus": 4, "block": 4, "run_as": "svc"}}}
    )
    world.endpoint("chat", guarantee="prod", gpus=4)
    world.advance(10 * MINUTE_MS)
    world.plane.catch_up_books()
    assert said(world, "evicted")
    assert world.where("chat")
    assert [breach for check in world.verify().checks for breach in check.breaches] == []
    (victims,) = (one for one in world.engine.batch.allocations.values() if one.name == "victim")
    (row,) = (one for one in world.usage(["workload"]).rows if one.workload == "victim")
    assert row.used_gpu_hours == pytest.approx(4 * (victims.end_ms - victims.start_ms) / HOUR_MS)


def test_a_clusters_jobs_are_charged_after_the_clock_was_far_ahead():
    world = ClusterWorld(make_nodes(1, 4), {})
    world.set_clock(3 * HOUR_MS)
    world.settle()
    world.plane.catch_up_books()
    world.set_clock(0)
    world.sbatch("plain", work_ms=HOUR_MS)
    for _ in range(4):
        world.advance(HOUR_MS)
        world.plane.catch_up_books()
    assert world.usage().gpu_hours["used"] == 1


def test_a_holder_that_is_called_off_before_its_first_report_is_standby_and_no_run():
    world = ClusterWorld(make_nodes(1, 4), TEAMS)
    without = world.pool.spec.document()
    world.plane.settle = lambda: None
    world.apply(without | {"guarantees": {"prod": {"gpus": 4, "block": 4, "run_as": "svc"}}})
    world.cycle()
    world.pass_unwatched(MINUTE_MS)
    world.apply(without)
    world.advance(MINUTE_MS)
    world.plane.catch_up_books()
    hours = world.usage().gpu_hours
    assert (hours["used"], hours["standby"] > 0) == (0, True)


def test_status_says_that_the_clock_has_gone_back():
    world = World(make_nodes(1, 4))
    world.set_clock(-HOUR_MS)
    world.advance(20 * MINUTE_MS)
    (warning,) = pool_status(world.pool, world.engine.info, Whereabouts(1, "", "", None), []).warnings
    assert "stands still for another 40m" in warning


def test_a_nodes_credential_whose_answer_was_lost_is_revoked(tmp_path):
    rig = Rig.on_premises(tmp_path, workers=1)
    create = rig.pool.create_token

    def lose_the_first_answer(node=None, gateway=None):
        token = create(node, gateway)
        if node:
            rig.pool.create_token = create
            raise Unavailable("no answer")
        return token

    rig.pool.create_token = lose_the_first_answer
    rig.settle()
    assert sorted(rig.pool.live_tokens.values()) == ["gateway head", "w1"]


def test_an_update_makes_no_way_with_a_replica_that_has_lost_its_gpus():
    assert play(2084)["started"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [1273, 4065, 5415, 5475, 5765, 5895, 6045, 6328, 6564, 6995, 7574, 7813, 8805]
)
def test_a_seed_that_once_failed_keeps_the_promises(seed):
    assert play(seed)["act"]
