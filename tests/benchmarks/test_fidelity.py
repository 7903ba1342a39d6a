from collections import Counter

from benchmarks.fidelity.evidence import Span, accounted_spans, logged_spans, outcome_of
from benchmarks.fidelity.outcome import Outcome
from benchmarks.fidelity.simulation import scenario_of, simulate
from benchmarks.fidelity.workload import Job, Workload, draw, in_flight
from benchmarks.replay import traces
from benchmarks.replay.comparison import ProcessLog
from benchmarks.replay.traces import Request

TRACE = [
    traces.Job(str(number), f"cluster{number % 3}", 0, 100 * number, gpus)
    for number, gpus in enumerate([1] * 998 + [16, 64])
]


def test_a_seed_fixes_the_workload_and_a_rare_gang_is_not_missed():
    workload = draw(TRACE, 30, seed=1)
    assert workload == draw(TRACE, 30, seed=1) != draw(TRACE, 30, seed=2)
    assert Counter((job.nodes, job.gpus) for job in workload.jobs) == {(1, 1): 30, (2, 8): 3}
    times_ms, loads = in_flight(workload.requests)
    assert (times_ms[-1] <= workload.length_ms, loads[-1]) == (True, 0)


def test_a_request_is_in_flight_until_its_last_token():
    requests = [Request(1, tokens=20), Request(2, tokens=20), Request(3, tokens=5)]
    assert in_flight(requests) == ([0, 1000, 2000, 3000, 3500, 4000], [0, 1, 2, 2, 1, 0])


def test_the_ranks_of_a_run_are_one_span_and_replicas_are_one_each():
    logs = [ProcessLog("a/0", 8, 0, 10, 20), ProcessLog("a/0", 8, 0, 11, 21), ProcessLog("a/1", 8, 0, 30, 35)]
    logs += [ProcessLog("chat", 2, 0, 5, 9), ProcessLog("chat", 2, 0, 6, 8)]
    assert sorted(logged_spans(logs)) == [
        Span("a", 8, 30, 35),
        Span("a", 16, 10, 21),
        Span("chat", 2, 5, 9),
        Span("chat", 2, 6, 8),
    ]


def test_a_slurm_job_that_never_started_held_nothing():
    sacct = "a|10|20|cpu=8,gres/gpu:h100=2,gres/gpu=2\nchat|None|30|gres/gpu=2\nchat|30|30|\n"
    assert accounted_spans(sacct) == [Span("a", 2, 10.5, 20.5)]


def test_waits_after_an_eviction_count_and_what_ran_before_the_beginning_does_not():
    logged = [Span("a", 2, 103, 110), Span("a", 2, 115, 120)]
    held = [Span("a", 2, 102, 110), Span("a", 2, 114, 121), Span("chat", 2, 90, 105), Span("filler", 8, 1, 9)]
    assert outcome_of(100, {"a": 101}, logged, held) == Outcome(
        job_gpu_s=30, replica_gpu_s=10, makespan_s=20, waits_s=[2 + 5], evictions=1
    )


def test_a_simulated_job_holds_its_gpus_while_it_is_launched():
    workload = Workload(1, 20_000, [Job("a", "alice", 1000, 10_000, nodes=2, gpus=8)], [])
    assert simulate(scenario_of(workload, launch_ms=500)) == Outcome(
        job_gpu_s=16 * 10.5, replica_gpu_s=2 * 20, makespan_s=11.5, waits_s=[0.5], evictions=0
    )
