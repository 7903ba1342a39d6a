"""An agent names every run that may still have something to tell."""

import os
from contextlib import closing

import pytest

from gpupool.agent.folders import Folders
from gpupool.agent.runs import Runs
from gpupool.domain.wire.agent_messages import TaskReceipt
from tests.agent.rig import ME, Task
from tests.support.waiting import eventually


@pytest.mark.parametrize("held", ["spool", "log"], ids=["its runner", "only its command"])
def test_a_run_is_named_until_it_is_dead_and_its_last_status_is_taken(tmp_path, held):
    with closing(Folders(tmp_path, "n1")) as folders:
        runs, task = Runs(folders), Task(tmp_path / "n1" / "runs", "r")

        def carry():
            runs.look()
            for one, update in runs.take_turn():
                runs.settle(one, update, TaskReceipt(is_taken=True))

        with getattr(task, held).open("ab"):
            carry()
            assert runs.roll_call() == (("r", ME),)
            task.say(b'{"exit_code":0}')
        assert runs.roll_call() == (("r", ME),)
        carry()
        assert runs.roll_call() == ()


@pytest.mark.slow
def test_an_agents_first_hello_has_the_roll_call(site):
    os.makedirs(site.runs)
    with site.task("r").spool.open("ab"):
        site.start_agent()
        assert eventually(lambda: site.inbox.roll_call("n1").present, "the roll call") == {("r", ME)}
