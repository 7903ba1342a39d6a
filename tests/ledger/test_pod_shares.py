"""Whatever runs do on a node, its pods are billed for all that they leave, and for no more."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from gpupool.ledger.record.pod_shares import Share, changed_shares

gpu_counts = st.integers(0, 8)


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(1, 8))), st.lists(gpu_counts, min_size=1, max_size=9)
)
def test_pods_are_billed_for_what_runs_leave_at_each_moment(arrivals, rooms):
    held = {f"pod-{number}": gpus for number, (_, gpus) in enumerate(sorted(arrivals))}
    shares = {pod: Share(0, at_ms) for pod, (at_ms, _) in zip(held, sorted(arrivals), strict=True)}
    freed = dict(enumerate(after - before for before, after in pairwise([0, *rooms])))
    changes = list(changed_shares(shares, held, rooms[-1], freed))
    for at_ms in range(12):
        billed = {pod: share.gpus for pod, share in changes if share.since_ms <= at_ms}
        there = sum(held[pod] for pod, share in shares.items() if share.since_ms <= at_ms)
        assert sum(billed.values()) == min(there, rooms[min(at_ms, len(rooms) - 1)])
        assert all(0 <= gpus <= held[pod] for pod, gpus in billed.items())


def test_the_newest_pod_is_the_first_to_be_let_off_and_the_last_to_pay_again():
    shares, held = {"old": Share(3, 10), "new": Share(3, 20)}, {"old": 3, "new": 3}
    assert list(changed_shares(shares, held, 4, {30: -4, 40: 2})) == [
        ("new", Share(0, 30)),
        ("old", Share(2, 30)),
        ("old", Share(3, 40)),
        ("new", Share(1, 40)),
    ]
