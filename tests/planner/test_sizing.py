"""Plans of files whose answers can be worked out by hand."""

import pytest

from tests.planner.tables import DEMAND, JOBS, WEEK, at, by_day, by_night, hourly, job


@pytest.fixture
def day_and_night(plan):
    return plan.write("day.csv", DEMAND, hourly(by_day)), plan.write("night.csv", DEMAND, hourly(by_night))


@pytest.fixture
def burst(plan):
    """Four half-hour jobs of a node each, all at once, and the same five hours later from another pool."""
    return [plan.write(f"{name}.csv", JOBS, [job(hour, 0.5, 8)] * 4) for name, hour in (("a", 0), ("b", 5))]


def test_peaks_that_never_meet_are_shared(plan, day_and_night):
    made = plan(*day_and_night)
    sizes = {"separate": 32, "shared": 16, "separate_headroom": 16, "shared_headroom": 0}
    assert sizes.items() <= made["peak"].items()
    assert sizes.items() <= made["replay"].items()
    assert [(one["pool"], one["mean_gpus"], one["peak_gpus"]) for one in made["pools"]] == [
        ("day", 8, 16),
        ("night", 8, 16),
    ]
    assert [(one["team"], one["gpu_hours"]) for one in made["hours"]] == [
        ("day", 8 * WEEK),
        ("night", 8 * WEEK),
    ]
    assert made["peak"]["percentiles"][:2] == [
        {"percent": 50, "separate": 0, "shared": 16},
        {"percent": 90, "separate": 32, "shared": 16},
    ]
    assert not made.warns("saves nothing")


def test_peaks_that_meet_save_nothing_and_it_says_so(plan):
    made = plan(*(plan.write(name, DEMAND, hourly(by_day)) for name in ("a.csv", "b.csv")))
    assert made.sizes("peak") == made.sizes("replay") == (32, 32)
    assert made.warns("sharing saves nothing")


def test_a_job_that_starts_as_another_ends_shares_its_gpus(plan):
    files = plan.write("a.csv", JOBS, [job(0, 1, 8)]), plan.write("b.csv", JOBS, [job(1, 1, 8)])
    made = plan(*files, "--max-wait", "0")
    assert made.sizes("peak") == made.sizes("replay") == (16, 8)


@pytest.mark.parametrize(("max_wait", "each"), [("0s", 32), ("29m", 32), ("30m", 16), ("1h", 16), ("90m", 8)])
def test_the_longer_jobs_may_wait_the_fewer_nodes_they_need(plan, burst, max_wait, each):
    made = plan(*burst, "--max-wait", max_wait)
    assert (made.sizes("peak"), made.sizes("replay")) == ((64, 32), (2 * each, each))
    verdicts = {trial["gpus"]: trial["meets_target"] for trial in made.only["trials"]}
    assert (verdicts[each], verdicts[each + 8], verdicts.get(each - 8, False)) == (True, True, False)


def test_peak_sizes_are_exact_and_replay_sizes_whole_nodes(plan):
    jobs = plan.write("a.csv", JOBS, [job(0, 1, 3)] * 3)
    assert plan(jobs, "--max-wait", "0", "--node-gpus", "4").sizes("replay") == (12, 12)
    by_peak = plan(jobs, "--method", "peak")
    assert (by_peak.sizes("peak"), by_peak["replay"], by_peak.only["needed_gpus"]) == ((9, 9), None, 16)


def test_a_small_team_is_not_hidden_in_a_large_ones_percentile_and_is_named_if_worse_off(plan):
    rows = [job(hour, 1, 8, "large") for hour in range(100)] + [job(0.25, 0.01, 8, "small")]
    jobs = plan.write("jobs.csv", f"{JOBS},team", rows)
    assert plan(jobs, "--max-wait", "10m").sizes("replay") == (16, 16)
    made = plan(jobs)
    assert (made.sizes("replay"), made.teams["small"]["shared_seconds"]) == ((16, 8), 45 * 60)
    assert {name: team["worse_off_than"] for name, team in made.teams.items()} == {
        "small": "separate",
        "large": None,
    }


def test_each_team_can_be_held_to_its_waits_of_today(plan):
    rows = [(at(0), at(hour), at(hour + 1), 8, "patient") for hour in range(4)]
    rows += [(at(10), at(10), at(11), 8, "prompt")] * 2
    made = plan(plan.write("jobs.csv", "submit,start,end,gpus,team", rows), "--max-wait", "today")
    assert (made.sizes("replay"), made["max_wait_seconds"]) == ((24, 16), None)
    waits = {name: (team["today_seconds"], team["shared_seconds"]) for name, team in made.teams.items()}
    assert waits == {"patient": (3 * 3600, 3600), "prompt": (0, 0)}
    assert made.warns("capped by today's capacity in patient")


def test_the_runs_of_a_requeued_job_are_one_job(plan):
    rows = [(7, at(0), at(0), at(1), 8), (7, at(0), at(3), at(4), 8)]
    (team,) = plan(plan.write("jobs.csv", "id,submit,start,end,gpus", rows)).teams.values()
    assert (team["jobs"], team["today_seconds"]) == (1, 2 * 3600)


def test_gpu_types_are_sized_apart(plan):
    rows = [job(0, 1, 8, "a", "h100"), job(2, 1, 8, "b", "a100"), job(4, 1, 2, "b", "h100")]
    made = plan(
        plan.write("jobs.csv", f"{JOBS},team,gpu_type", rows), "--node-gpus", "a100=4", "--size", "a100=16"
    )
    sizes = {
        name: (one["peak"]["separate"], one["replay"]["shared"]) for name, one in made["gpu_types"].items()
    }
    assert (sizes, made.sizes("peak"), made.sizes("replay")) == (
        {"a100": (8, 8), "h100": (10, 8)},
        (18, 16),
        (24, 16),
    )
    assert [one["given"] and one["given"]["gpus"] for one in made["gpu_types"].values()] == [16, None]


def test_rows_without_a_type_join_the_only_one_or_the_one_that_is_named(plan):
    typed = [plan.write(f"{name}.csv", f"{JOBS},gpu_type", [job(0, 1, 8, name)]) for name in ("a100", "h100")]
    untyped = plan.write("plain.csv", JOBS, [job(0, 1, 8)])
    assert list(plan(typed[0], untyped)["gpu_types"]) == ["a100"]
    assert plan(*typed, untyped).warns("--gpu-type")
    assert plan(*typed, untyped, "--gpu-type", "H100")["gpu_types"]["h100"]["peak"]["shared"] == 16


def test_one_pool_is_split_by_its_teams_or_as_asked(plan):
    rows = [job(hour, 1, 8, "c", project) for hour, project in enumerate(["llm", "vision", "chat"])]
    jobs = plan.write("jobs.csv", f"{JOBS},cluster,account", rows)
    teams = plan.pool(teams={"research": {"projects": ["llm", "vision"]}, "product": {"projects": ["chat"]}})
    found = [plan(jobs, *options) for options in (("--by", "pool"), teams, ())]
    assert [(one["split_by"], one["peak"]["separate"]) for one in found] == [
        ("pool", 8),
        ("team", 16),
        ("project", 24),
    ]
    many = plan.write("many.csv", f"{JOBS},cluster,account", [job(at, 1, 8, "c", at) for at in range(101)])
    assert plan(many, "--method", "peak").warns("`--by project`")


def test_a_given_size_says_who_would_be_late(plan, burst):
    made = plan(*burst, "--size", "5")
    assert made.warns("8 GPUs are replayed")
    given = made.only["given"]
    assert (given["gpus"], given["late_teams"], given["waits_seconds"]["a"]) == (8, ["a", "b"], 5400)


@pytest.mark.parametrize(("growth", "times"), [("2", 2), ("1.5x", 1.5), ("50%", 1.5), ("-50%", 0.5)])
def test_growth_multiplies_jobs_and_demand(plan, burst, day_and_night, growth, times):
    jobs = plan(*burst, "--max-wait", "0", "--growth", growth)
    assert jobs.sizes("peak") == jobs.sizes("replay") == (64 * times, 32 * times)
    demand = plan(*day_and_night, "--growth", growth)
    assert demand.sizes("peak") == demand.sizes("replay") == (32 * times, 16 * times)
    assert demand["hours"][0]["gpu_hours"] == 8 * WEEK


def test_a_guarantee_is_not_shared_and_a_larger_one_costs_more(plan, day_and_night):
    stated = plan.pool(guarantees={"prod": {"project": "day", "gpus": 8}})
    assert plan(*day_and_night, *stated).sizes("replay") == (32, 24)
    assert plan(*day_and_night, *stated, "--guarantee", "prod=24").sizes("replay") == (40, 40)
    assert plan(*day_and_night, *stated, "--guarantee", "day=0").sizes("replay") == (32, 16)
    made = plan(*day_and_night, "--guarantee", "night=16")
    assert (made.sizes("peak"), made.sizes("replay")) == ((32, 16), (32, 32))
    assert [one["guaranteed_gpus"] for one in made.only["services"]] == [0, 16]


def test_a_guarantee_that_nothing_uses_counts_on_both_sides(plan, day_and_night):
    made = plan(*day_and_night, *plan.pool(guarantees={"new": {"project": "launch", "gpus": 8}}))
    assert made.sizes("replay") == (40, 24)
    assert made.warns("stand idle")


def test_a_limit_that_no_size_overcomes_is_named(plan, burst):
    made = plan(*burst, *plan.pool(teams={"a": {"projects": ["a"], "limit": 8}}))
    assert (made.sizes("replay"), made.teams["a"]["allowed_seconds"]) == ((24, 16), 5400)
    assert made.warns("limit keeps a from the target")


def test_priorities_evict_in_a_replay(plan):
    jobs = plan.write("jobs.csv", f"{JOBS},priority", [job(0, 5, 8, "low"), job(1.5, 0.25, 8, "High")])
    (trial,) = (
        one for one in plan(jobs, "--grace", "0", "--restart-time", "0").only["trials"] if one["gpus"] == 8
    )
    assert (trial["evictions"], trial["lost_gpu_hours"], trial["meets_target"]) == (1, 4, True)


def test_requests_become_replicas_by_their_throughput(plan):
    rows = [(at(hour), 95 if by_day(hour) else 20, 150, 50) for hour in range(WEEK)]
    chat = plan.write("chat.csv", "time,requests_per_s,input_tokens,output_tokens", rows)
    assert "--replica-throughput" in plan.refusal(chat)
    made = plan(chat, "--replica-throughput", "10", "--replica-gpus", "2", "--cold-start", "6m")
    assert (made.sizes("peak"), made.sizes("replay")) == ((20, 20), (24, 24))
    assert made.only["services"][0]["shared_served"] == pytest.approx(1 - 75 * 0.1 / (12 * 95 + 12 * 20))
    assert plan(chat, "--replica-throughput", "chat=1000tokens").sizes("peak") == (19, 19)
    assert "Check --replica-throughput" in plan.refusal(chat, "--replica-throughput", "0.001")


def test_jobs_fill_the_nights_of_a_service(plan):
    jobs = plan.write("train.csv", JOBS, [job(24 * day + 19.5, 11, 16) for day in range(7)])
    made = plan(jobs, plan.write("chat.csv", DEMAND, hourly(by_day, WEEK + 12)))
    assert (made.sizes("peak"), made.sizes("replay")) == ((32, 32), (32, 16))


def test_a_range_takes_two_weeks(plan):
    assert plan(plan.write("one.csv", DEMAND, hourly(by_day)))["replay"]["shared_range"] is None
    weeks = plan.write("four.csv", DEMAND, hourly(lambda hour: 40 if hour == 30 else by_day(hour), 4 * WEEK))
    made = plan(weeks)
    assert (made["replay"]["shared_range"], made.only["weekly_peaks"]) == (
        {"low": 16, "high": 40},
        [40, 16, 16, 16],
    )
    assert not made.warns("short")


def test_a_period_can_be_chosen(plan):
    demand = plan.write("a.csv", DEMAND, hourly(lambda hour: hour))
    made = plan(demand, "--from", "2026-03-03", "--to", "2026-03-04", "--timezone", "Europe/Oslo")
    assert (made["peak"]["shared"], made["days"], made["start"]) == (46, 1, "2026-03-03T00:00:00+01:00")
    assert "Widen the period" in plan.refusal(demand, "--from", "2030-01-01")


def test_long_jobs_from_before_an_export_are_in_its_peak_but_not_its_period(plan):
    def line(number, start, end, gpus):
        return (f"{number}|ada|{at(start)}|{at(end)}|gres/gpu={gpus}",)

    rows = [line(0, -50, 0, 64), *(line(hour + 1, hour, hour + 1, 8) for hour in range(100))]
    made = plan(plan.write("jobs.txt", "JobID|User|Start|End|AllocTRES", rows), "--method", "peak")
    assert (made["peak"]["shared"], made.only["mean_gpus"]) == (64, pytest.approx(8))
    together = plan.write(
        "jobs.txt", "JobID|User|Start|End|AllocTRES", [line(one, 0, 10, 1) for one in range(99)]
    )
    assert plan(together).sizes("peak") == (99, 99)


def test_the_range_reaches_below_a_services_peak_and_ignores_a_given_size(plan):
    chat = plan.write("chat.csv", DEMAND, hourly(lambda hour: 160 if hour == 30 else 128, 4 * WEEK))
    jobs = plan.write("train.csv", JOBS, [job(hour, 1, 8) for hour in range(0, 4 * WEEK, 5)])
    made = plan(chat, jobs)
    assert (made["replay"]["shared"], made["replay"]["shared_range"]) == (160, {"low": 136, "high": 160})
    assert plan(chat, jobs, "--size", "16")["replay"] == made["replay"]
    assert [one["short_services"] for one in made.only["trials"] if one["gpus"] == 152] == [["chat"]]


def test_an_id_that_comes_round_again_is_another_job(plan):
    rows = [(day % 2, at(24 * day), at(24 * day), at(24 * day + 10), 8) for day in range(8)]
    made = plan(plan.write("jobs.csv", "id,submit,start,end,gpus", rows))
    assert (made.sizes("replay"), made.teams["jobs"]["jobs"], made.teams["jobs"]["today_seconds"]) == (
        (8, 8),
        8,
        0,
    )
    unsubmitted = plan.write("jobs.csv", "id,start,end,gpus", [(row[0], *row[2:]) for row in rows])
    assert plan(unsubmitted).teams["jobs"]["jobs"] == 8


@pytest.mark.parametrize(
    ("name", "header"), [("a.csv", "id,user,start,end,gpus"), ("a.txt", "JobID|User|Start|End|AllocTRES")]
)
def test_one_very_long_job_does_not_stretch_the_history(plan, name, header):
    rows = [
        (0, "ada", at(-2000), at(5), 1),
        *((hour, "ada", at(hour), at(hour + 1), 8) for hour in range(1, 98)),
    ]
    if "|" in header:
        rows = [("{}|{}|{}|{}|gres/gpu={}".format(*row),) for row in rows]
    made = plan(plan.write(name, header, rows), "--method", "peak")
    assert (made["days"], made["peak"]["shared"]) == (pytest.approx(4), 9)
    assert made.warns("the export seems to begin then")


def test_growth_that_whole_jobs_cannot_show_is_named(plan):
    jobs = plan.write("a.csv", JOBS, [job(0, 100, 64), *(job(hour, 1, 1) for hour in range(20))])
    assert plan(jobs, "--growth", "45%").warns("1.00 times their GPU-hours in place of 1.45")
    assert not plan(jobs, "--growth", "2").warns("copied whole")


def test_a_service_needs_no_more_than_its_teams_limit(plan, day_and_night):
    limited = plan.pool(teams={"t": {"projects": ["big"], "limit": 8}})
    made = plan(plan.write("big.csv", DEMAND, hourly(lambda hour: 64)), day_and_night[0], *limited)
    assert made.sizes("replay") == (24, 24)
    assert made.warns("limit keeps t from the target")


def test_a_trace_without_dates_is_cut_by_the_time_since_its_start(plan, day_and_night):
    counted = plan.write("counted.csv", JOBS, [(day * 86_400, 3600, day + 1) for day in range(9)])
    assert plan(counted, "--from", "0", "--to", "3d")["peak"]["shared"] == 3
    assert "no dates in counted.csv" in plan.refusal(counted, "--from", "2026-03-03")
    assert "are dates in day.csv" in plan.refusal(day_and_night[0], "--to", "3d")
    assert plan(counted, day_and_night[0], "--from", "2026-03-03").warns("do not cut counted.csv")


def test_a_replay_that_needs_more_than_the_peak_says_why(plan, day_and_night):
    assert plan(*day_and_night, "--guarantee", "night=16").warns("more than the peak of 16")
    assert not plan(*day_and_night).warns("more than the peak")
