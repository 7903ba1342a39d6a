"""The processes that replay."""

import multiprocessing
import os
import threading

import pytest

from gpupool.planner.sizing.finding import Target
from gpupool.planner.sizing.workers import Workers
from tests.planner.scenarios import job, scenario


def press_ctrl_c(scenario):
    raise KeyboardInterrupt


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="with one core, a plan starts no process")
def test_an_interrupted_plan_leaves_nothing_for_pythons_exit_to_clear_away():
    threads, children = set(threading.enumerate()), set(multiprocessing.active_children())
    many = scenario(*(job(minute, 1) for minute in range(10_000)), length=10_000)
    with pytest.raises(KeyboardInterrupt), Workers([many], press_ctrl_c) as workers:
        workers.try_sizes(0, Target({"a": 0}), [1, 2, 3], gives_up=False)
    assert set(threading.enumerate()) <= threads
    assert set(multiprocessing.active_children()) <= children
