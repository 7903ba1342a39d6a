"""The real loops and store under seeded work, faults and crashes. docs/simulation.md has more."""

import pytest

from tests.simulation.planted import PLANTS
from tests.simulation.seeds import kind_of, play, play_all

SEEDS = range(240)
CRASH_POINTS = (
    *("observe", "publish", "before commit", "after commit", "before start", "after start"),
    *("before stop", "after stop", "before forget", "after forget", "before pin", "after pin"),
    *("before remedy", "after remedy", "before alert", "after alert", "after readings", "after tallies"),
    *("after chore", "before save", "after save", "before launch", "after launch"),
    *("before arrange", "after arrange", "before visit", "after visit"),
)
MISHAPS = (
    *("call failed", "reply lost", "call late", "call repeated", "answer late", "request repeated"),
    *("clock forward", "clock back", "node's clock wrong", "chore within a cycle", "outage"),
    *("readings late", "tallies repeated", "alert repeated", "health report repeated", "launch late"),
    *("delivery cut short", "node deleted"),
)
MOMENTS = (
    *("evicted", "reclaimed", "requeued", "succeeded", "failed", "guarantee", "array", "dependency failed"),
    *("scaled", "updated", "updating", "rolled_out", "rolled_back", "crashed", "could not start"),
    *("spare replica taken over", "plain job evicted", "last resort", "would_evict", "never started", "step"),
    *("left", "reset", "reboot", "replace", "hold", "month closed", "month repriced", "pages kept"),
    *("run measured", "stopped as idle", "stalled", "breach", "alert delivered"),
    *("restart at rest", "wish", "upgrade", "maintenance", "machine vanished", "groundwork changed"),
    *("pod billed", "pod never seen", "pod evicted", "pod drained", "pod on a guarantee's node"),
    *("upload delivered", "delivery given up", "copy pruned", "upload removed", "upload kept for a restart"),
    *("shell used", "shell busy", "shell idle", "idle shell stopped"),
)
LAST_CAUGHT_BY = {
    "lend_idle_blocks": 1,
    "overlook_strangers": 10,
    "end_runs_when_they_are_noticed": 11,
    "keep_pages_that_late_facts_touch": 203,
    "never_close_a_month": 70,
    "lose_a_cent": 0,
    "read_no_accounting_from_before_the_last_look": 4,
    "stop_all_work_at_a_start": 0,
    "route_to_one_replica": 10,
    "count_a_repeated_batch": 1,
    "call_unwatched_hours_free": 0,
    "count_repeated_readings": 20,
    "rerun_what_finished": 0,
    "drop_claims_at_once": 50,
    "start_before_the_victim_has_gone": 50,
    "touch_victims_first": 4,
    "trust_the_planned_gpus_of_a_step": 14,
    "overlook_live_tasks": 11,
    "wait_for_nothing": 40,
    "never_scale_up": 51,
    "take_old_replicas_for_new": 101,
    "keep_low_for_a_spare_replica_that_is_taken_over": 231,
    "call_all_gpus_idle": 20,
    "read_no_logs": 1,
    "pass_over_alerts_that_could_not_be_sent": 61,
    "repair_under_work": 36,
    "never_return_a_node": 6,
    "keep_spares_from_a_job_that_needs_them": 46,
    "delete_without_draining": 38,
    "forget_launches_that_were_given_up": 18,
    "keep_tokens_whose_answer_was_lost": 18,
    "never_finish_an_upgrade": 8,
    "show_old_readings": 0,
    "never_reclaim": 20,
    "taint_no_node": 3,
    "evict_no_pod": 193,
    "evict_pods_for_any_work": 23,
    "count_one_gpu_of_each_pod": 23,
    "bill_pods_anew_after_a_restart": 3,
    "bill_pods_through_an_outage": 123,
    "take_any_try_for_a_delivery": 42,
    "prune_the_version_that_still_serves": 2,
    "never_tidy_the_shelf": 2,
    "take_any_reading_for_use_of_a_shell": 12,
    "overlook_visits": 212,
    "call_every_shell_busy": 2,
    "apply_a_policy_without_its_groundwork": 7,
    "remove_uploads_of_live_work": 182,
    "overlook_a_shells_busy_gpus": 92,
}
"""The seed to try first. It only saves time, and goes stale when a story changes: `-rP` shows the new."""


@pytest.mark.parametrize("seed", [240, 242, 243], ids=kind_of)
def test_a_seed_plays_alike_every_time(seed):
    assert play(seed) == play(seed)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_many_seeds_keep_the_promises_and_reach_every_kind_of_moment():
    seen = play_all(SEEDS)
    expected = (*MOMENTS, *MISHAPS, *(f"crash {point}" for point in CRASH_POINTS))
    assert [one for one in expected if not seen[one]] == []


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", PLANTS)
def test_a_planted_bug_is_caught(monkeypatch, name):
    plant, kind, complaint = PLANTS[name]
    plant(monkeypatch)
    seeds = (seed for seed in SEEDS if kind_of(seed) == kind)
    for seed in sorted(seeds, key=lambda seed: seed != LAST_CAUGHT_BY.get(name)):
        try:
            play(seed)
        except (AssertionError, RuntimeError) as failure:
            if complaint in str(failure):
                print(f"{name} was caught by seed {seed}")
                return
    pytest.fail(f"no seed complained that {complaint!r}")
