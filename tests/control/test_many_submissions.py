"""What happens only where jobs come by the thousand."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpupool.control import bursts, plane
from gpupool.control.group_commit import GroupCommit
from gpupool.domain.errors import Conflict, Unavailable
from gpupool.domain.specs.parsing import parse_spec
from tests.simulation.world import ADMIN, World, make_nodes
from tests.support.waiting import eventually


def job(**spec):
    return parse_spec({"kind": "job", "command": "train", **spec})


def test_a_made_up_name_that_is_taken_is_drawn_again():
    world = World(make_nodes(1, 2))
    drawn = iter(["abcdef000001", "abcdef000002", "123456000003"])
    world.pool.random_hex = lambda size: next(drawn)
    assert [world.plane.submit(ADMIN, job(), {}).name for _ in range(2)] == ["train-abcdef", "train-123456"]


def test_a_refusal_keeps_no_other_job_of_its_transaction_out():
    world = World(make_nodes(1, 2))
    outcomes = world.plane._submit_together([(ADMIN, job(name=name), {}) for name in "aab"])
    assert isinstance(outcomes[1], Conflict)
    world.restart()
    assert sorted(world.states()) == ["a", "b"]


@pytest.mark.parametrize("fails", [False, True])
def test_all_who_come_during_a_commit_share_the_next_and_its_fate(fails):
    batches, may_finish = [], threading.Event()

    def save(batch):
        batches.append(batch)
        may_finish.wait()
        if fails and len(batches) == 2:
            raise Unavailable("the disk is full")
        return batch

    commits = GroupCommit(save)
    with ThreadPoolExecutor(4) as threads:
        first = threads.submit(commits.join, "first")
        eventually(lambda: batches, "the first commit")
        others = {name: threads.submit(commits.join, name) for name in "abc"}
        eventually(lambda: len(commits._items) == 3, "the others to join")
        assert not any(one.done() for one in (first, *others.values()))
        may_finish.set()
    assert (first.result(), sorted(batches[1])) == ((["first"], 0), ["a", "b", "c"])
    for name, answer in others.items():
        if fails:
            assert isinstance(answer.exception(), Unavailable)
        else:
            assert batches[1][answer.result()[1]] == name
    assert commits.join("last") == (["last"], 0)


def test_a_burst_stops_waiting_for_the_loop_and_still_wakes_it(monkeypatch):
    settled, woken = [], threading.Event()
    following = bursts.Bursts(lambda: settled.append(True), woken.set)
    monkeypatch.setattr(bursts, "_GAP_S", 3600)
    for _ in range(100):
        following.follow_submission()
    assert len(settled) == bursts.PATIENT_SUBMISSIONS
    assert woken.wait(30)
    monkeypatch.setattr(bursts, "_GAP_S", 0)
    following.follow_submission()
    assert len(settled) == bursts.PATIENT_SUBMISSIONS + 1


def test_a_long_list_shows_a_job_that_ends_while_it_is_made(monkeypatch):
    world = World(make_nodes(1, 1))
    for name in "abc":
        world.job(name)

    def stop_the_last(info):
        world.plane.stop(ADMIN, "c")
        return info

    monkeypatch.setattr(plane, "_DESCRIBED_AT_ONCE", 2)
    monkeypatch.setattr(world.plane, "annotated", stop_the_last)
    assert world.states() == {"a": "running", "b": "waiting", "c": "stopped"}
