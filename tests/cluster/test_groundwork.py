"""What a built cluster adds to its pool's policy."""

from gpupool.domain.specs.groundwork import Groundwork
from gpupool.domain.specs.pool import PoolSpec

TERMS = {"gpus": 8, "start": "2026-01-01", "end": "2027-01-01"}
GROUNDWORK = Groundwork(
    name="lab",
    socket="",
    url="",
    gateway_url="",
    tester="tester",
    users=("ana",),
    spares=1,
    commitments={"aws-1": TERMS},
)


def test_an_empty_policy_gets_all_of_it_once():
    laid = GROUNDWORK.under(PoolSpec())
    assert (laid.name, laid.users["ana"].unix_user, laid.health.tests.run_as) == ("lab", "ana", "tester")
    assert (laid.health.spares, list(laid.commitments), GROUNDWORK.under(laid)) == (1, ["aws-1"], laid)


def test_a_policys_own_word_stands_and_no_gpu_is_committed_twice():
    own = {"name": "ours", "users": {"ana": {"unix_user": "ml"}}, "commitments": {"contract": TERMS}}
    policy = PoolSpec.model_validate(own | {"health": {"spares": 2, "tests": {"run_as": "burn"}}})
    assert GROUNDWORK.model_copy(update={"spares": None}).under(policy) == policy
