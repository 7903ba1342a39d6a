import pytest

from benchmarks.replay.traces import DAY_S, Job, Request, busiest_day, sample_jobs, thin_requests


def jobs_of(count, *, gpus=1, duration_s=100, from_s=0):
    return [Job(f"{gpus}-{from_s + n}", "cluster", from_s + n, duration_s, gpus) for n in range(count)]


def test_the_busiest_day_has_the_most_submissions_and_its_own_clock():
    jobs = [*jobs_of(2, gpus=64), *jobs_of(3, from_s=DAY_S), *jobs_of(1, from_s=2 * DAY_S)]
    day, chosen = busiest_day(jobs)
    assert (day, [job.submitted_s for job in chosen]) == (1, [0, 1, 2])


@pytest.mark.parametrize(
    ("gpu_seconds", "submitted"),
    [(600, [0, 1, 2, 3, 4, 5]), (599, [0, 2, 4]), (200, [0, 3])],
    ids=["all fit", "one too many", "a third"],
)
def test_the_sample_is_the_densest_that_fits(gpu_seconds, submitted):
    sample = sample_jobs(jobs_of(6), widest=8, gpu_seconds=gpu_seconds)
    assert [job.submitted_s for job in sample.jobs] == submitted


def test_the_sample_does_not_depend_on_the_order_of_rows():
    jobs = [*jobs_of(50), *jobs_of(9, gpus=8)]
    assert sample_jobs(jobs, widest=8, gpu_seconds=4000) == sample_jobs(
        jobs[::-1], widest=8, gpu_seconds=4000
    )


def test_a_rare_wide_job_is_kept_and_one_too_wide_is_counted():
    jobs = [*jobs_of(100), *jobs_of(1, gpus=16, from_s=37), *jobs_of(2, gpus=64)]
    sample = sample_jobs(jobs, widest=16, gpu_seconds=2600)
    assert ({job.gpus for job in sample.jobs}, sample.stride, sample.too_wide) == ({1, 16}, 10, 2)


def test_short_and_long_jobs_keep_their_length():
    jobs = [*jobs_of(1, duration_s=1), *jobs_of(1, duration_s=9 * DAY_S, from_s=DAY_S - 10)]
    assert sample_jobs(jobs, widest=8, gpu_seconds=11).jobs == jobs


def test_a_pool_too_small_for_any_sample_is_refused():
    with pytest.raises(ValueError, match="more than the pool can take"):
        sample_jobs(jobs_of(5), widest=8, gpu_seconds=99)


def test_requests_are_thinned_evenly_and_keep_their_tokens():
    hour = [Request(sent_s=400 * n, tokens=n) for n in range(10)]
    stride, requests = thin_requests(hour, seconds=900, at_most=4)
    assert (stride, requests) == (3, [(0, 0), (300, 3), (600, 6), (900, 9)])
