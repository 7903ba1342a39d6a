import pytest

from gpupool.domain.errors import Unavailable
from tests.planner.tables import DEMAND, JOBS, at, job

YEAR = {"gpus": 16, "start": "2026-01-01", "end": "2999-01-01"}


@pytest.fixture
def jobs(plan):
    return plan.write("jobs.csv", JOBS, [job(0, 1, 8), job(1, 1, 32), job(2, 1, 8)])


def test_a_negative_duration_is_refused_with_its_line(plan):
    assert plan.refusal(plan.write("jobs.csv", JOBS, [job(0, 1, 8), job(1, -1, 8)])).startswith(
        "jobs.csv:3: "
    )


def test_a_job_larger_than_any_pool_is_refused_with_its_line(plan):
    refusal = plan.refusal(plan.write("jobs.csv", JOBS, [job(0, 1, 8), job(1, 1, 800_000)]))
    assert refusal.startswith("jobs.csv:3: a job of 800,000 GPUs on 100000 nodes is larger than any pool")


def test_a_job_that_is_too_large_for_a_pool_is_named_with_its_line(plan, jobs):
    wide = "jobs.csv:3: a job of 32 GPUs on 4 nodes"
    assert plan(jobs).warns(f"{wide} alone sets the size")
    assert plan(jobs, *plan.pool(commitments={"year": YEAR})).warns(
        f"{wide} is larger than today's whole pool of 16"
    )
    given = plan(jobs, "--size", "16")
    assert given.warns(f"{wide} is larger than the pool of --size")
    assert (given.only["given"]["meets_target"], given.only["given"]["late_teams"]) == (False, ["jobs"])
    limited = plan(jobs, *plan.pool(teams={"t": {"projects": ["jobs"], "limit": 8}}))
    assert limited.warns(f"{wide} is over the limit of team t")
    assert limited.sizes("replay") == (8, 8)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--max-wait soon", "not a duration"),
        ("--max-wait today", "both a submission and a start"),
        ("--node-gpus 0", "from 1 to 1,024"),
        ("--size -8", "from 1 to 1,000,000"),
        ("--size h100=8", "type 'h100', which nothing used"),
        ("--size 8 --method peak", "answered by a replay"),
        ("--growth 0", "For no growth, write 1"),
        ("--growth nan", "not a growth"),
        ("--growth 1e9", "not a growth"),
        ("--price 2,10", "Write it like 2.10"),
        ("--on-demand-price -1", "not a price"),
        ("--currency dollars", "like USD"),
        ("--replica-throughput 0", "above 0"),
        ("--replica-throughput chat=5", "no trace of requests"),
        ("--guarantee 8", "does not say whose"),
        ("--guarantee chat=8", "neither a guarantee nor a service"),
        ("--availability 100%", "up to 99.9999%"),
        ("--availability 99%", "needs a file of faults"),
        ("--node-mtbf 100d", "takes both"),
        ("--node-mtbf 1h --repair-time 9h", "no spares make up for"),
        ("--from yesterday", "--from: 'yesterday' is not a date"),
        ("--from 2026-03-03 --to 2026-03-02", "--to is not after --from"),
        ("-o plan.pdf", "ends in .html"),
    ],
)
def test_a_bad_option_names_its_cause(plan, jobs, options, complaint):
    assert complaint in plan.refusal(jobs, *options.split())


@pytest.mark.parametrize(
    ("header", "rows", "complaint"),
    [
        (JOBS, [], "no use of a GPU"),
        (JOBS, [job(0, 1, 0)], "no use of a GPU"),
        (JOBS, [job(0, 0, 8)], "takes no time"),
        (DEMAND, [(at(0), 0), (at(1), 0)], "no use of a GPU"),
        (DEMAND, [(at(0), 900_000), (at(1), 0)], "a replay has at most 32,768"),
        ("node,start,end", [("n1", at(0), at(1))], "faults alone"),
        (f"{JOBS},pool", [job(0, 1, 1, pool) for pool in range(1001)], "at most 1,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_history_that_cannot_be_planned_says_why(plan, header, rows, complaint):
    assert complaint in plan.refusal(plan.write("a.csv", header, rows))


def test_with_no_pool_and_no_file_it_says_what_to_give(plan):
    with pytest.raises(Unavailable, match="name the files"):
        plan.run()


def test_sizing_by_peak_names_the_line_of_a_huge_job_too(plan):
    def run(how, gpus):
        return how(plan.write("jobs.csv", JOBS, [job(0, 1, 8), job(1, 1, gpus)]), "--method", "peak")

    assert run(plan.refusal, 500_000).startswith("jobs.csv:3: a job of 500,000 GPUs on 62500 nodes is larger")
    assert run(plan, 80_000).warns("jobs.csv:3: a job of 80,000 GPUs on 10000 nodes is far larger than any")


def test_one_of_many_equal_jobs_is_not_called_a_mistake(plan):
    assert not plan(plan.write("a.csv", JOBS, [job(hour, 1, 16) for hour in range(5)])).warns("mistake")


def test_jobs_that_never_start_have_no_wait(plan):
    arguments = plan.write("a.csv", JOBS, [job(0, 1, 16), job(50, 1, 16)]), "--size", "8"
    assert plan(*arguments).only["given"]["waits_seconds"] == {"a": None}
    assert "would never start." in " ".join(plan.run(*arguments).stdout.split())


def test_a_replay_with_no_job_left_says_why(plan):
    one = plan.write("one.csv", JOBS, [job(0, 1, 16)])
    assert "--growth 0.4 leaves none" in plan.refusal(one, "--growth", "0.4")
    assert "over its team's limit" in plan.refusal(
        one, *plan.pool(teams={"t": {"projects": ["one"], "limit": 8}})
    )
