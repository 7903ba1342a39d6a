import contextlib
import os
import re
import signal
import subprocess

import psutil
import pytest

from tests.support.live_pool import BIN
from tests.support.slurm.lab import chosen_versions, slurm_lab
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


def start_demo(folder, *options):
    # A pool that the user has named must be left alone.
    env = os.environ | {"TMPDIR": str(folder), "GPUPOOL_URL": "http://127.0.0.1:9", "GPUPOOL_TOKEN": "unused"}
    return subprocess.Popen([BIN / "gpupool", "demo", *options], env=env, stdout=subprocess.PIPE, text=True)


def left_behind(folder):
    found = [path.name for path in folder.iterdir()]
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if any(str(folder) in word for word in [*process.cmdline(), *process.environ().values()]):
                found.append(process.cmdline())
    return found


def assert_story_was_told(demo, moved=()):
    story, _ = demo.communicate()
    assert demo.returncode == 0, story
    assert sorted(re.findall(r"^   (\S+): evicted by chat", story, re.MULTILINE)) == ["sweep-1", "sweep-2"]
    saved, resumed = (
        dict(re.findall(rf"(\S+): {word} at step (\d+)", story)) for word in ("saved", "resumed")
    )
    assert saved == resumed
    assert sorted(saved) == [*moved, "sweep-1", "sweep-2"]
    for row in ("llm +research +trainer", "vision +research +tuner", "chat +product +deployer"):
        assert re.search(row, story)
    assert "verify passed" in story
    assert re.search(r"^Watch it in the web console: http://127.0.0.1:\d+/sign-in#\w+$", story, re.MULTILINE)
    return story


def test_the_demo_plays_the_whole_story_and_leaves_nothing(tmp_path):
    story = assert_story_was_told(start_demo(tmp_path), moved=["distill"])
    assert re.search(r"(virtual-\d): xid-79.*\1: rebooted.*\1: it is back in service", story, re.DOTALL)
    assert left_behind(tmp_path) == []


@pytest.mark.parametrize("after", ["One pool", "1. Training"])
def test_an_interrupted_demo_leaves_nothing(tmp_path, after):
    demo = start_demo(tmp_path)
    assert any(line.startswith(after) for line in demo.stdout)
    demo.send_signal(signal.SIGINT)
    demo.communicate()
    assert demo.returncode != 0
    assert left_behind(tmp_path) == []


@pytest.mark.slurm
def test_the_same_story_plays_on_slurm(tmp_path):
    with slurm_lab(chosen_versions()[-1]) as lab, lab.entered():
        accounts = lab.run(["sacctmgr", "-nP", "show", "association"]).stdout
        assert_story_was_told(start_demo(tmp_path, "--slurm"))
        eventually(lambda: not lab.run(["squeue", "--noheader"]).stdout, "the demo's jobs to end")
        assert lab.run(["sacctmgr", "-nP", "show", "association"]).stdout == accounts
        lab.sbatch("alice")
        assert start_demo(tmp_path, "--slurm").wait() == 2
    assert left_behind(tmp_path) == []
