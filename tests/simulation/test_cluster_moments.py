"""Moments on a cluster that are too rare to leave to the seeds."""

from collections import Counter

import pytest

from gpupool.control.clusters import claims, foreign
from gpupool.domain.errors import Unavailable
from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS
from gpupool.policy import decide, eviction
from tests.simulation import cluster_checks
from tests.simulation.cluster_world import ClusterWorld
from tests.simulation.world import ADMIN, make_nodes


def watched(nodes, seed=0, **policy):
    world = ClusterWorld(nodes, policy, seed)
    cluster_checks.Watch(world, Counter())
    world.advance(MINUTE_MS)
    return world


def team(**settings):
    return {"a": {"projects": ["a"], "max_priority": "serving", **settings}}


def guarantee(gpus, **settings):
    return {"g": {"project": "a", "gpus": gpus, "gpu_type": "h100", "run_as": "svc", **settings}}


def change(world, **policy):
    world.apply({**world.pool.spec.document(), **policy})


def refuse(world, *steps):
    def interrupt(step):
        if step in steps:
            raise Unavailable(f"no answer {step}")

    world.interrupt = interrupt


def test_one_long_pause_does_not_use_up_the_time_for_vetting(monkeypatch):
    world = ClusterWorld(make_nodes(1, 1), {"teams": team()})
    world.advance(MINUTE_MS)
    world.sbatch("victim", priority="low", account="a", work_ms=HOUR_MS)
    world.advance(MINUTE_MS)
    described = world.engine.foreign_jobs

    def unvetted():
        return {key: job._replace(is_vetted=False) for key, job in described().items()}

    monkeypatch.setattr(world.engine, "foreign_jobs", unvetted)
    world.sbatch("urgent", priority="high", account="a", work_ms=HOUR_MS)
    world.settle()
    assert world.pool.vettings
    for pause_s, evictions in ((60, 0), (4, 0), (1, 1)):
        world.pass_unwatched(pause_s * SECOND_MS)
        world.settle()
        assert len(world.events("evicted")) == evictions


class TestAPriorityThatThePolicyLowers:
    @pytest.fixture
    def world(self):
        world = watched(make_nodes(1, 1), teams=team())
        world.sbatch("ahead", priority="serving", account="a", work_ms=MINUTE_MS)
        world.advance(10 * SECOND_MS)
        world.job("train", project="a", priority="normal", work_s=30)
        return world

    def test_a_job_that_waits_is_queued_again(self, world):
        change(world, teams=team(max_priority="low"))
        assert [job.level for job in world.engine.batch.jobs.values() if job.name == "train"] == [0]
        world.advance(HOUR_MS)
        assert (world.states()["train"], world.events("requeued")) == ("succeeded", [])

    @pytest.mark.parametrize("unwatched_s", [60, 600])
    @pytest.mark.parametrize("is_changed_first", [False, True])
    def test_a_job_that_has_started_unseen_runs_once(self, world, unwatched_s, is_changed_first):
        if is_changed_first:
            refuse(world, "before start", "before stop")
            change(world, teams=team(max_priority="low"))
            refuse(world)
        world.pass_unwatched(unwatched_s * SECOND_MS)
        change(world, teams=team(max_priority="low"))
        world.advance(HOUR_MS)
        assert (world.states()["train"], len(world.engine.history)) == ("succeeded", 1)


@pytest.mark.parametrize("gpu_type", ["h100", "a100"])
def test_a_gang_over_two_types_gives_way_on_either(gpu_type):
    world = watched(make_nodes(1, 2) + make_nodes(1, 2, "a100", "m"), teams=team())
    world.sbatch("gang", gpus=2, nodes=2)
    world.advance(MINUTE_MS)
    change(world, guarantees=guarantee(1, gpu_type=gpu_type))
    world.advance(MINUTE_MS)
    cluster_checks.check_guarantees_are_whole(world)


def test_a_newcomer_does_not_wait_for_a_plain_victim_that_slurm_restarts_over_its_teams_limit():
    world = watched(make_nodes(3, 2), teams=team(limit=2))
    world.job("slow", project="a", priority="low", gpus=2, save_s=60, grace="5m")
    world.sbatch("plain", gpus=2, priority="low", account="a")
    world.advance(MINUTE_MS)
    world.job("urgent", project="a", priority="high", gpus=2)
    world.advance(2 * MINUTE_MS)
    assert (world.states()["urgent"], len(world.events("evicted"))) == ("running", 2)


def test_a_replica_whose_claim_is_taken_over_evicts_no_more_until_the_cluster_has_it_again():
    world = watched(make_nodes(1, 1) + make_nodes(1, 1, "a100", "m"), teams=team())
    world.job("slow", project="a", priority="low", gpus="h100:1", save_s=100, grace="5m")
    plain = world.sbatch("plain", gpu_type="a100")
    world.advance(MINUTE_MS)
    world.endpoint("chat", project="a", priority="high")
    world.advance(SECOND_MS)
    assert [one.subject for one in world.events("evicted")] == ["slow"]
    world.sbatch("urgent", priority="serving", account="a", gpu_type="h100")
    refuse(world, "before start")
    world.manage()  # All that waits is queued anew.
    world.advance(10 * SECOND_MS)
    assert plain.restarts == 0
    refuse(world)
    world.advance(MINUTE_MS)
    assert (plain.restarts, world.states()["chat"]) == (1, "ready")


def test_evictions_for_a_job_that_never_starts_die_away():
    world = watched(make_nodes(1, 1), teams=team())
    world.sbatch("victim", priority="low")
    world.advance(MINUTE_MS)
    world.sbatch("ghost", never_starts=True)
    counts = []
    for _ in range(4):
        world.advance(48 * HOUR_MS)
        counts.append(len(world.events("evicted")))
    assert 3 <= counts[0] <= 20
    assert counts[-1] - counts[0] <= 2


def test_a_guarantee_that_was_stalled_evicts_again_with_no_other_news():
    world = watched(make_nodes(1, 1), teams=team())
    world.sbatch("victim")
    world.advance(MINUTE_MS)
    change(world, guarantees=guarantee(1))
    (holder,) = (job for job in world.engine.batch.jobs.values() if job.name == "guarantee-g")
    holder.never_starts = True
    world.advance(5 * HOUR_MS)
    assert 10 <= len(world.events("evicted")) <= 20
    holder.never_starts = False
    world.advance(2 * HOUR_MS)
    cluster_checks.check_guarantees_are_whole(world)


@pytest.mark.parametrize("seed", range(4))
def test_steps_that_start_in_a_block_that_was_just_given_up_are_billed_their_true_gpus(seed):
    world = watched(make_nodes(2, 4), seed, teams=team(), guarantees=guarantee(8, block=4))
    for name in "pqrst":
        world.job(name, project="a", guarantee="g", save_s=60, grace="5m")
    world.pass_unwatched(5 * SECOND_MS)
    change(world, guarantees=guarantee(4, block=4))
    world.advance(HOUR_MS)
    cluster_checks.check_ledger(world)


@pytest.mark.parametrize("loses_its_holder", [False, True])
def test_a_job_that_starts_outside_just_as_it_was_to_move_into_a_block_stays_there(loses_its_holder):
    world = watched(make_nodes(1, 1) + make_nodes(1, 1, "a100", "m"), teams=team(), guarantees=guarantee(1))
    other = world.sbatch("other", priority="serving", account="a")
    world.job("first", project="a", guarantee="g")
    world.advance(MINUTE_MS)
    world.job("second", project="a", guarantee="g")
    refuse(world, "before start")
    world.plane.stop(ADMIN, "first")
    refuse(world)
    world.settle()
    refuse(world, "before start")
    world.advance(3 * SECOND_MS)
    assert [run.holder_id is not None for run in world.pool.runs.values()] == [True]
    if loses_its_holder:
        world.engine.lose(next(one for one in world.engine.live if one.launch.name == "guarantee-g"))
    else:
        world.engine.finish(other)
    world.pass_unwatched(10 * SECOND_MS)
    refuse(world)
    world.settle()
    (run,) = world.pool.runs.values()
    assert (run.holder_id, run.gpu_type) == (None, "h100" if loses_its_holder else "a100")
    world.advance(HOUR_MS)
    cluster_checks.check_guarantees_are_whole(world)
    cluster_checks.check_ledger(world)


def test_a_plain_job_is_seen_on_a_dead_holders_gpu_that_was_meant_for_a_step():
    world = watched(make_nodes(1, 1), teams=team(), guarantees=guarantee(1))
    world.sbatch("plain")
    refuse(world, "before start")
    world.job("step", project="a", guarantee="g")
    world.engine.lose(*world.engine.live)
    world.pass_unwatched(10 * SECOND_MS)
    refuse(world)
    world.advance(MINUTE_MS)
    cluster_checks.check_guarantees_are_whole(world)
    assert world.states()["step"] == "running"


def test_the_checks_catch_a_job_that_is_ended_while_another_could_be_requeued(monkeypatch):
    monkeypatch.setattr(eviction.Victim, "is_last_resort", False)
    world = watched(make_nodes(1, 2), teams=team())
    world.sbatch("shell", priority="low", may_requeue=False)
    world.sbatch("batch")
    world.advance(MINUTE_MS)
    with pytest.raises(AssertionError, match="although others could have been requeued"):
        world.job("urgent", project="a", priority="serving")


def test_a_cycle_weighs_none_of_the_plain_jobs_that_wait_unchanged(monkeypatch):
    world = watched(make_nodes(1, 2), teams=team())
    world.sbatch("running", gpus=2)
    world.advance(MINUTE_MS)
    for number in range(300):
        world.sbatch(f"waiting{number}", millicpus=1000 + number)
    world.advance(MINUTE_MS)
    for owner, name in ((foreign, "attribute"), (claims, "qualify"), (decide._Decision, "_walk")):
        monkeypatch.setattr(owner, name, lambda *_, name=name: pytest.fail(f"{name} was called"))
    world.advance(MINUTE_MS)
