"""People who work from afar, and the real chore that delivers their uploads and stops their idle shells."""

import contextlib
from concurrent.futures import Executor, Future
from functools import partial

from gpupool.control.remote.service import Remote
from gpupool.control.remote.shelf import Shelf
from gpupool.domain.errors import Unavailable
from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS
from gpupool.domain.wire.visit import Wanted
from tests.simulation.shelf_checks import KEPT_MS, UPLOAD_IDS, Uploads, content_of
from tests.simulation.shell_checks import Shells
from tests.simulation.unpacking import Unpacking
from tests.simulation.world import ADMIN

_TICK_MS = 10 * SECOND_MS
_MOST_CALM_TICKS = 30
_WEEK_ENDS_IN_MS = {UPLOAD_IDS[0]: HOUR_MS, UPLOAD_IDS[1]: 10 * MINUTE_MS, UPLOAD_IDS[2]: -MINUTE_MS}
"""Of the uploads from before the story."""


class Workers(Executor):
    """With no threads. What they are given is under way until the story has them do it."""

    def __init__(self):
        self.under_way = []

    def submit(self, work, *arguments):
        self.under_way.append((future := Future(), partial(work, *arguments)))
        return future

    def do(self, position):
        future, work = self.under_way.pop(position)
        future.set_result(work())


class Laptops:
    """The chore follows each cycle, and asks for a tick for as long as a task waits or a shell is open."""

    def __init__(self, world, dice, seen, line, meters, folder):
        self._world, self._dice, self._seen = world, dice, seen
        self._line, self._folder = line, folder
        self._shells = Shells(world, seen, meters)
        self._uploads = Uploads(world, seen, folder)
        self._tasks = Unpacking(world, seen, self._has_mishap)
        self._tasks.contents = {one[:16]: content_of(one) for one in UPLOAD_IDS}
        self._tasks.is_on_the_shelf = lambda name: any(one.startswith(name) for one in self._uploads.kept)
        self._calm_since_ms = {}
        self._is_tending = self._has_woken = False
        self._due_ms = None
        for upload_id, left_ms in _WEEK_ENDS_IN_MS.items():
            sent_ms = world.clock() - KEPT_MS + left_ms
            self._uploads.send(Shelf(folder, lambda at_ms=sent_ms: at_ms / SECOND_MS), upload_id, sent_ms)
        self.restart()
        world.on_cycle = partial(self._cycle, world.on_cycle)
        meters.on_heard = self._on_heard

    def acts(self):
        return {self._visit: 3}

    def chores(self):
        return [self._tend]

    def restart(self):
        world, self._workers = self._world, Workers()
        readings = world.plane.telemetry.sink.latest
        self._remote = Remote(
            world.pool, world.engine, readings, self._folder, self._wake, self._clock_s, self._workers
        )
        self._shells.restart()
        self._calm_since_ms.clear()

    def upload(self, may_be_gone):
        """A program may name an id without asking for it first, and then it may be gone or about to go."""
        if may_be_gone and self._dice.random() < 0.4:
            return self._dice.choice(list(_WEEK_ENDS_IN_MS))
        upload_id = self._dice.choice(UPLOAD_IDS[2:])
        self._uploads.send(self._remote.shelf, upload_id, self._world.clock())
        return upload_id

    def finish(self):
        self._uploads.check_all_go(self._remote.tend)

    def _clock_s(self):
        return (self._world.now_ms - self._world.began_ms) / SECOND_MS

    def _wake(self):
        self._has_woken = True

    def _has_mishap(self):
        return self._line.is_bad and self._dice.random() < 0.12

    def _cycle(self, on_cycle, cycle):
        world = self._world
        due_ms = on_cycle(cycle)
        self._tend()
        own_ms, self._has_woken = world.now_ms if self._has_woken else self._due_ms, False
        return min(filter(None, (due_ms, own_ms and own_ms + world.skew_ms)), default=None)

    def _on_heard(self, nodes):
        self._shells.note_readings(nodes)
        self._tend()

    def _tend(self):
        if self._is_tending:
            return
        world, self._is_tending = self._world, True
        self._due_ms = world.now_ms + _TICK_MS
        try:
            with world.pool.reading(), contextlib.suppress(Unavailable):
                self._due_ms = self._shells.checked(self._remote.tend)
            self._uploads.check()
            while (under_way := self._workers.under_way) and not self._has_mishap():
                visits = self._tasks.visits
                self._workers.do(self._dice.randrange(len(under_way)))
                assert self._tasks.visits > visits, "a delivery broke down before it began"
        finally:
            self._is_tending = False
        assert not self._tasks.complaints, self._tasks.complaints
        if (waiting := self._tasks.waiting) or self._workers.under_way:
            self._due_ms = min(world.now_ms + _TICK_MS, self._due_ms or 2**62)
        if self._line.is_bad or world.pool.engine_problem:
            self._calm_since_ms.clear()
            return
        for process in waiting:
            since_ms = self._calm_since_ms.setdefault(process.launch.run_id, world.now_ms)
            assert world.now_ms - since_ms < _MOST_CALM_TICKS * _TICK_MS, (
                f"{process.launch.name} waits for its upload for ever"
            )

    def _visit(self):
        if open_runs := list(self._shells.open_runs()):
            run = self._world.pool.runs[self._dice.choice(open_runs)]
            where = self._remote.destination(ADMIN, run.workload_id, None, None)
            self._shells.note_try(run.id)
            self._remote.visit(ADMIN, where, Wanted(("nvidia-smi",)))
            self._shells.note_use(run.id)
            self._seen["shell used"] += 1
            self._world.advance(self._dice.choice((20 * SECOND_MS, 50 * SECOND_MS)))
