"""The line to the engine, on which calls are repeated or take effect late, and answers are old."""

from functools import partial

from gpupool.domain.errors import Unavailable
from tests.simulation import checks

_RATE = 0.03


class BadLine:
    """It keeps their order, as the launcher's socket does: a late call lands before the next is answered."""

    def __init__(self, world, dice, seen):
        self._world, self._dice, self._seen = world, dice, seen
        self.is_bad = False
        self._on_its_way = None
        engine = world.engine
        engine.start = partial(self._start, engine.start)
        engine.stop = partial(self._stop, engine.stop)
        engine.forget = partial(self._forget, engine.forget)
        engine.observe = partial(self._observe, engine.observe)

    @property
    def is_idle(self):
        return self._on_its_way is None

    def _start(self, start, launch):
        if launch.run_id not in self._world.engine.history:
            checks.check_launch(self._world, launch)
        self._send(partial(start, launch))

    def _stop(self, stop, run_id, deadline_ms):
        if run := self._world.pool.runs.get(run_id):
            assert run.stop_cause, f"{run_id} was stopped for no reason"
        self._send(partial(stop, run_id, deadline_ms))

    def _forget(self, forget, run_id):
        self._land()
        forget(run_id)

    def _observe(self, observe):
        self._land()
        observation = observe()
        if self._comes_up("answer late"):
            self._world.pass_unwatched(self._dice.choice((200, 3_000, 15_000)))
        return observation

    def _send(self, call):
        self._land()
        if self._comes_up("call late"):
            self._on_its_way = call
            raise Unavailable("no answer yet")
        call()
        if self._comes_up("call repeated"):
            call()

    def _land(self):
        call, self._on_its_way = self._on_its_way, None
        if call:
            call()

    def _comes_up(self, mishap):
        comes_up = self.is_bad and self._dice.random() < _RATE
        self._seen[mishap] += comes_up
        return comes_up
