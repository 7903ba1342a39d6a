"""What a holder does with its orders."""

import os
import signal
import time

import pytest

from gpupool.engines.slurm.work.scripts import holder_script, start_order, stop_order
from tests.engines.bench import is_alive, now_ms
from tests.slurm.runner_bench import KEY, RunnerBench
from tests.support.waiting import eventually

STUBBORN = "trap 'echo term' TERM; echo $$ >> pids; while :; do sleep 600 & wait; done"


class Block(RunnerBench):
    def __init__(self, lab):
        super().__init__(lab)
        self.holder = self.sbatch(
            holder_script(2), "--gres=gpu:h100:2", "--cpus-per-gpu=2", "--mem-per-gpu=200M"
        )
        eventually(lambda: self.field(self.holder, "JobState") == "RUNNING")

    def start(self, launch, gpus=1):
        self.deliver(self.holder, start_order(launch, KEY, gpus, 2, 200, False))
        return launch

    def stop(self, launch, within_ms=60_000):
        self.deliver(self.holder, stop_order(launch.run_id, within_ms))


@pytest.fixture
def block(slurm_22):
    return Block(slurm_22)


def test_steps_share_the_block_and_wait_for_a_leaving_one(block):
    command = "echo $CUDA_VISIBLE_DEVICES >> ran; exec sleep 600"
    first, second = block.start(block.launch(command)), block.start(block.launch(command))
    block.start(first)
    assert sorted(block.words("ran", 2)) == ["0", "1"]
    assert first.run_id in block.lab.run(["squeue", "--steps", "--format=%j"]).stdout
    called_off, waiting = block.start(block.launch(command)), block.start(block.launch(command))
    block.stop(called_off)
    assert "started_ms" not in block.take(called_off)[0][0]
    block.stop(second)
    ((left, _),) = block.take(second)
    entered = block.status(waiting, "started_ms")
    assert (left["exit_code"], entered["gpus"]) == (143, left["gpus"])
    assert 0 <= entered["started_ms"] - left["ended_ms"] < 5000
    block.start(second)
    assert (len(block.words("ran", 3)), block.spools(second)) == (3, [])


def test_a_stop_kills_at_the_earliest_deadline_even_after_slurmctld_was_away(block):
    launch = block.start(block.launch(STUBBORN))
    block.words("pids")
    began_ms = now_ms()
    for within_ms in (60_000, 1000, 60_000):
        block.stop(launch, within_ms)
    block.lab.stop("slurmctld")
    ((status, log),) = block.take(launch)
    assert (status["exit_code"], log) == (137, "term\n")
    assert status["ended_ms"] >= began_ms + 1000


def test_no_order_or_failed_step_harms_the_holder(block):
    for order in ("", "start", "nonsense\n", "stop ../x 1\n"):
        assert block.deliver(block.holder, order, check=False).returncode
    unseen, too_wide, garbled = (block.launch("touch ran") for _ in range(3))
    block.stop(unseen)
    block.start(unseen)
    block.start(too_wide, gpus=3)
    block.deliver(block.holder, f"start {garbled.run_id} 1 1 100 AAAA\n")
    assert block.status(unseen, "finished")["signalled_ms"]
    assert all(block.status(launch, "finished")["lost"] for launch in (too_wide, garbled))

    hide = "sh -c 'echo $$ >> pids; exec sleep 600'"
    killed = block.start(block.launch(f"echo $PPID > runner; (setsid {hide} &); exec env -i {hide}"))
    pids = block.words("pids", 2)
    os.kill(int(block.words("runner")[0]), signal.SIGKILL)
    status = block.status(killed, "finished")
    assert (status["lost"], status["gpus"] in ("0", "1"), "started_ms" in status) == (True, True, True)
    assert not any(is_alive(int(pid)) for pid in pids)

    plain = block.start(block.launch('echo "[$CUDA_VISIBLE_DEVICES]"'), gpus=0)
    assert block.take(plain)[0][1] == "[]\n"
    assert not (block.folder / "ran").exists()


def test_a_cancelled_holder_stops_its_steps_and_goes(block):
    launch = block.start(
        block.launch("trap 'trap \"\" TERM; sleep 0.3; exit 0' TERM; echo up > up; sleep 600 & wait")
    )
    block.words("up")
    began = time.monotonic()
    block.lab.run(["scancel", block.holder])
    ((status, _),) = block.take(launch)
    assert (status["exit_code"], "signalled_ms" in status) == (0, True)
    assert block.exit_code(block.holder) == "0:15"
    assert time.monotonic() - began < 4
