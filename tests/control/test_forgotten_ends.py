from dataclasses import replace

from gpupool.control.forgotten_ends import NEAR_MS, cut_short, withdrawals
from gpupool.domain.clusters.history import Allocation, History
from gpupool.ledger.record.facts import Entry, RunFact, Span

FACT = RunFact(("n1/0",), "h100", "job", "llm", "research", "ana")


def job(number, start_s, end_s, seat=0, **changes):
    times = 1000, start_s * 1000, end_s * 1000
    return Allocation(
        number, number, "job", "ana", "llm", *times, ("n1",), 1, "h100", {"n1": (seat,)}, **changes
    )


def read(*allocations):
    return History(0, 99_000, allocations, (), is_complete=True)


def first_end_s(history, near=(), recorded=()):
    return cut_short(history, near, recorded).allocations[0].end_ms / 1000


def test_a_job_that_was_cut_off_had_ended_when_the_next_got_its_gpu():
    phantom, own_span = job("1", 10, 50, was_cut_off=True), Span("run/sacct/1-1", 10_000, 20_000, FACT)
    assert first_end_s(read(phantom, job("2", 20, 22), job("3", 30, 33))) == 20
    assert first_end_s(read(phantom), near=[Span("run/sacct/2-1", 20_000, 22_000, FACT)]) == 20
    assert first_end_s(replace(read(phantom), start_ms=NEAR_MS + 40_000), recorded=[own_span]) == 20
    assert first_end_s(read(phantom, job("2", 20, 22, seat=1), job("3", 5, 10)), [own_span], [own_span]) == 50


def test_a_replica_did_not_end_when_production_took_it_over():
    spans = [Span("run/sacct/1-1", 10_000, 20_000, FACT), Span("run/sacct/1-1", 20_000, None, FACT)]
    history = replace(read(job("1", 10, 500, was_cut_off=True)), start_ms=NEAR_MS + 40_000)
    assert first_end_s(history, spans[1:], spans) == 500


def test_any_other_overlap_is_left_for_verify_to_find():
    assert first_end_s(read(job("1", 10, 50), job("2", 20, 22))) == 50


def test_a_start_that_the_accounting_takes_back_is_withdrawn():
    spans = [Span(subject, 10_000, None, FACT) for subject in ("run/sacct/1-1", "run/sacct/2-1", "run/j-1")]
    history = read(job("1", 10, 50))
    assert list(withdrawals(history, spans)) == [Entry(10_000, "run/sacct/2-1", None)]
    assert list(withdrawals(replace(history, is_complete=False), spans)) == []
