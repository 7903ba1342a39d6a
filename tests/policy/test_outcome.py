import pytest

from gpupool.domain.report import RunReport, TaskReport
from gpupool.domain.run import StopCause
from gpupool.policy.outcome import MAX_PAUSE_MS, judge, pause_after_ms


def exited(status, at_ms=10, **more):
    return TaskReport(started_ms=0, exited_ms=at_ms, ended_ms=at_ms, exit_code=status, **more)


LOST = TaskReport(started_ms=0, ended_ms=50, lost=True)
EVICTED, PEER = StopCause.EVICTED, StopCause.PEER_ENDED
CASES = {
    "finished": ([exited(0)], None, "succeeded", 0),
    "failed": ([exited(3)], None, "failed", 3),
    "a victim that exits 0 has not finished": ([exited(0, signalled_ms=5)], EVICTED, "evicted", 0),
    "a victim that exits 1 has not failed": ([exited(1, signalled_ms=5)], EVICTED, "evicted", 1),
    "finished before the signal": ([exited(0)], EVICTED, "succeeded", 0),
    "failed before the signal": ([exited(3)], EVICTED, "failed", 3),
    "stopped before it began": ([TaskReport(ended_ms=1)], StopCause.STOPPED, "stopped", None),
    "only one rank had finished": ([exited(0), exited(0, 30, signalled_ms=20)], EVICTED, "evicted", 0),
    "a rank crashed as its evicted peer left": (
        [exited(0, 8, signalled_ms=5), exited(1, 9)],
        EVICTED,
        "evicted",
        0,
    ),
    "the first failure is the gang's": ([exited(1, 20), exited(7, 10)], PEER, "failed", 7),
    "a rank crashed because its peer's node died": ([exited(1), LOST], PEER, "lost", 1),
    "signalled by someone else": ([exited(143, signalled_ms=5)], None, "lost", 143),
    "out of time, although it exits 0": ([exited(0, signalled_ms=5, timed_out=True)], None, "timed_out", 0),
}


@pytest.mark.parametrize(("tasks", "cause", "outcome", "status"), CASES.values(), ids=CASES)
def test_what_an_end_means(tasks, cause, outcome, status):
    judged, telling = judge(RunReport(tuple(tasks)), cause)
    assert (judged, telling.exit_code) == (outcome, status)


def test_pauses_double_up_to_a_limit():
    assert [pause_after_ms(count) for count in (1, 2, 3, 4, 10**6)] == [0, 1000, 2000, 4000, MAX_PAUSE_MS]
