"""The real control loop under seeded work, faults and crashes. `scenario.py` replays a seed."""

import pytest

from gpupool.control import loop, runs
from gpupool.domain.run import Outcome
from gpupool.policy import decide, eviction, leaving, space, standing
from gpupool.policy.plan import Ground, Unclaim
from tests.simulation.scenario import Scenario
from tests.simulation.seeds import play_all

SEEDS = range(120)
CRASH_POINTS = ("observe", "publish", "before commit", "after commit", "before start", "after start")
CRASH_POINTS += ("before stop", "after stop", "before forget")


@pytest.mark.parametrize("seed", range(len(SEEDS), len(SEEDS) + 5))
def test_a_few_seeds(seed):
    assert Scenario(seed).play()["started"]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_many_seeds_keep_the_promises_and_reach_every_kind_of_moment():
    seen = play_all(Scenario, SEEDS)
    moments = ["evicted", "reclaimed", "requeued", "scaled", "updated", "guarantee", "succeeded", "failed"]
    moments += ["crashed", "could not start", "updating", "rolled_out", "rolled_back"]
    assert [one for one in moments + [f"crash {point}" for point in CRASH_POINTS] if not seen[one]] == []


def lend_idle_blocks(patch):
    def any_block(state, ask):
        blocks = [block for named in state.blocks.values() for block in named.values()]
        return next((block for block in blocks if ask.nodes == 1 and block.has_room_now(ask)), None)

    original = decide._Decision._start_in_block

    def start(self, demand):
        if demand.ask.gpus and demand.ask.team and (block := any_block(self._state, demand.ask)):
            name = next(name for name, named in self._state.blocks.items() if block in named.values())
            self._moves.run(
                demand._replace(ask=demand.ask._replace(guarantee=name)),
                block.gpu_type,
                (block.carve(demand.ask),),
            )
            return True
        return original(self, demand)

    patch.setattr(decide._Decision, "_start_in_block", start)


def rerun_what_finished(patch):
    original = runs.judge
    patch.setattr(runs, "judge", lambda report, cause: (Outcome.LOST, original(report, cause)[1]))


def never_reclaim(patch):
    original = standing.ground_for
    patch.setattr(
        eviction, "ground_for", lambda *pair: None if original(*pair) is Ground.QUOTA else original(*pair)
    )


def drop_claims_at_once(patch):
    def redeem(self, claim):
        self._state.enqueue(self._state.remove(claim.demand.id, self._now_ms))
        self._plan.steps.append(Unclaim(claim.demand.id))

    patch.setattr(decide._Decision, "_redeem", redeem)


def start_before_the_victim_has_gone(patch):
    patch.setattr(leaving, "_is_vacant", lambda *_: True)
    patch.setattr(
        space.Vacancy, "take", lambda self, placement, mask: setattr(self, "mask", self.mask & ~mask)
    )


def end_runs_when_they_are_noticed(patch):
    original = loop.Pool.record_end
    patch.setattr(
        loop.Pool, "record_end", lambda self, name, kind, at_ms: original(self, name, kind, self.now_ms)
    )


LAST_CAUGHT_BY = {never_reclaim: 15, start_before_the_victim_has_gone: 21}
"""The seed to try first. It only saves time, and goes stale when the scenario changes."""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plant", "complaint"),
    [
        (lend_idle_blocks, "is on a GPU of"),
        (rerun_what_finished, "had finished, and ran again"),
        (never_reclaim, "is owed its quota"),
        (drop_claims_at_once, "lost the GPUs that were freed for it"),
        (start_before_the_victim_has_gone, "was put on the GPUs of"),
        (end_runs_when_they_are_noticed, "the ledger differs"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, plant, complaint):
    plant(monkeypatch)
    for seed in sorted(SEEDS, key=lambda seed: seed != LAST_CAUGHT_BY.get(plant)):
        try:
            Scenario(seed).play()
        except (AssertionError, RuntimeError) as failure:
            if complaint in str(failure):
                return
    pytest.fail(f"no seed complained that it {complaint}")
