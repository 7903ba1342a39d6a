"""`progress_timeout`, through the real control plane over a simulated engine and clock."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gpupool.control.views.log_ends import EMPTY, last_bytes
from gpupool.control.work.progress import ProgressWatch
from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.specs.parsing import parse_spec
from gpupool.domain.specs.work import JobSpec
from gpupool.engines.local.logs import LogReader
from gpupool.engines.protocol import LogSource
from gpupool.runner.syscalls import punch_hole
from tests.simulation.world import ADMIN, World, make_nodes

JOB = {"kind": "job", "name": "train", "command": "train"}


class Watched(World):
    """With `heard_ms`, the watch takes its engine for a cluster's, whose logs come through agents."""

    def __init__(self, heard_ms=None, **spec):
        self.heard_ms = heard_ms
        super().__init__(make_nodes(2, 1))
        self.job("train", **{"progress_timeout": "1m", **spec})

    def restart(self):
        super().restart()
        cluster = None if self.heard_ms is None else SimpleNamespace(agents_heard_ms=lambda: self.heard_ms)
        engine = SimpleNamespace(cluster=cluster, read_log=lambda *asked: self.engine.read_log(*asked))
        self.watch = ProgressWatch(self.pool, engine, lambda: None)

    def wait(self, seconds, speaking=()):
        for _ in range(seconds):
            self.watch.watch()
            self.advance(1000)
            if speaking and self.now_ms % 10_000 == 0:
                self.heard_ms |= dict.fromkeys(speaking, self.now_ms)

    def wait_for_a_stall(self, **options):
        """Returns how many seconds that took."""
        before = self.stalls
        for seconds in range(200):
            self.wait(1, **options)
            if self.stalls > before:
                return seconds
        raise AssertionError("it was left to hang")

    @property
    def stalls(self):
        return len(self.events("stalled"))

    def print(self, rank=0):
        self.engine.logs[self.engine.live[0].launch.run_id, rank] += b"step\n"

    def save(self, at_ms=None):
        (process,) = self.engine.live
        process.task = replace(process.task, checkpoint_ms=at_ms or self.now_ms)


def test_a_quiet_job_is_restarted_with_its_grace_and_uses_no_retry():
    world = Watched(save_s=20, on_eviction="stop")
    assert 60 <= world.wait_for_a_stall() <= 66
    job = world.show("train")
    assert (job.state, job.reason_code) == ("stopping", "stalled")
    assert world.events("stalled")[0].message == "no output and no checkpoint for 1m, so it is restarted"
    world.wait(25)
    job = world.show("train")
    assert (job.state, job.restarts, world.pool.workloads[job.id].failures) == ("running", 1, 0)
    assert world.engine.saved_work_ms[job.id] > 0


@pytest.mark.parametrize("progress", [Watched.print, lambda world: world.print(rank=1), Watched.save])
def test_output_on_any_node_or_a_checkpoint_is_progress(progress):
    world = Watched(nodes=2)
    for _ in range(3):
        world.wait(59)
        progress(world)
    assert world.stalls == 0
    assert 60 <= world.wait_for_a_stall() <= 66


def test_the_third_stall_in_a_row_fails_the_job_even_across_restarts_of_the_control_plane():
    world = Watched(retries=5)
    for _ in range(3):
        world.restart()
        world.wait_for_a_stall()
        world.wait(2)
    job = world.show("train")
    assert (job.state, job.reason_code, len(job.runs)) == ("failed", "no_progress", 3)
    assert job.reason == "no output and no checkpoint for 1m, 3 times with no checkpoint between"

    world.plane.restart(ADMIN, "train")
    world.wait_for_a_stall()
    assert world.show("train").restarts == 4


def test_a_job_that_saves_between_its_stalls_is_never_given_up():
    world = Watched()
    for _ in range(4):
        world.wait(5)
        world.save()
        world.wait_for_a_stall()
    assert world.show("train").state == "running"


def test_what_a_hung_job_saves_on_sigterm_does_not_keep_it_alive():
    world = Watched(save_s=5)
    for _ in range(2):
        world.wait_for_a_stall()
        saved_ms = world.now_ms
        world.wait(10)
        world.save(saved_ms)  # as the next run's runner finds it
    world.wait_for_a_stall()
    world.wait(10)
    assert world.show("train").reason_code == "no_progress"


def test_time_while_the_control_plane_is_down_or_stands_still_does_not_count():
    world = Watched()
    world.wait(50)
    world.pass_unwatched(3_600_000)
    world.wait(5)
    world.pass_unwatched(3_600_000)
    world.restart()
    assert (world.stalls, world.wait_for_a_stall() >= 60) == (0, True)


@pytest.mark.parametrize("broken", ["observe", "read_log"])
def test_time_while_the_engine_is_unavailable_does_not_count(broken, monkeypatch):
    def refuse(*_):
        raise Unavailable("it is away")

    world = Watched()
    world.wait(30)
    with monkeypatch.context() as patch:
        patch.setattr(world.engine, broken, refuse)
        world.wait(100)
    assert world.stalls == 0
    assert 28 <= world.wait_for_a_stall() <= 40


@pytest.mark.parametrize("at_first", [("n0",), ("n0", "n1")], ids=["absent", "silent"])
def test_time_in_which_one_agent_says_nothing_does_not_count(at_first):
    world = Watched(heard_ms={}, nodes=2)
    world.wait(10, speaking=at_first)
    world.wait(150, speaking=["n0"])
    assert world.stalls == 0
    assert 50 <= world.wait_for_a_stall(speaking=["n0", "n1"]) <= 86


def test_no_log_is_read_of_a_job_without_the_key(monkeypatch):
    world, reads = Watched(progress_timeout=None), []
    monkeypatch.setattr(world.engine, "read_log", lambda *asked: reads.append(asked))
    world.wait(100)
    assert (reads, world.show("train").restarts) == ([], 0)


def test_a_spec_that_was_stored_without_the_key_equals_a_new_one():
    stored = parse_spec(JOB).document()
    del stored["progress_timeout"]
    assert JobSpec.model_validate(stored) == parse_spec(JOB)


@pytest.mark.parametrize("written", [0, "0s", "soon", -5])
def test_a_timeout_that_makes_no_sense_is_refused(written):
    with pytest.raises(InvalidInput, match="progress_timeout"):
        parse_spec(JOB | {"progress_timeout": written})


def test_a_log_is_followed_as_it_grows_loses_its_beginning_and_is_emptied(tmp_path):
    with (tmp_path / "log").open("ab", buffering=0) as log:
        reader = LogReader(lambda _: os.open(log.name, os.O_RDONLY))
        engine, source, end = SimpleNamespace(read_log=reader.read), LogSource("job", "run", 0, "ana"), EMPTY
        assert last_bytes(engine, source, end) == EMPTY
        for size in (1, 8191, 1, 8192, 3_000_000, 1):
            log.write(b"x" * size)
            if size > 2**20:
                punch_hole(log.fileno(), 2**21)
            end = last_bytes(engine, source, end)
            assert end.offset + len(end.data) == log.tell()
            assert last_bytes(engine, source, end) == end
        for line in (b"step 1\n", b"step 2\n"):
            log.truncate(0)
            log.write(line)
            end = last_bytes(engine, source, end)
            assert end.data == line
        reader.close()
