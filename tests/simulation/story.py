"""What every seed's story of a pool has: random acts, mishaps between any two steps, and then a calm."""

import contextlib
import random
from collections import Counter

from gpupool.domain.errors import Conflict, InvalidInput, Unavailable
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from tests.simulation import checks, reused_database
from tests.simulation.accountant import Accountant
from tests.simulation.bad_line import BadLine
from tests.simulation.callers import Callers
from tests.simulation.meters import Meters
from tests.simulation.pager import Pager
from tests.simulation.world import BEGINNING_MS, Crash

FEBRUARY_MS = BEGINNING_MS + 31 * DAY_MS
_UNDER_THE_LOCK = ("before commit", "after commit", "publish")
_CANNOT_FAIL = ("after commit", "publish", "after chore")


class Story:
    """Each seed has its own rates, and goes without some kinds of trouble, so that none hides another."""

    accountant_kind = Accountant

    def __init__(self, seed):
        self.random = dice = random.Random(seed)
        self.seen = Counter()
        self.serial = 0
        self.is_virtual = dice.random() < 0.15
        self.mishap_rate = dice.choice((0.003, 0.01, 0.02))
        self.has_clock_jumps = dice.random() < 0.35
        began_ms = FEBRUARY_MS - dice.choice((1, 20, 90)) * MINUTE_MS
        with reused_database.emptied():
            world = self.world = self._make_world(seed, began_ms)
        self.line = BadLine(world, dice, self.seen)
        self.meters = Meters(world, dice, self.seen)
        self.callers = Callers(world, dice, self.seen)
        self.pager = Pager(world, self.seen)
        self.accountant = self.accountant_kind(world, self.seen)
        self._bystanders = self.meters, self.callers, self.pager, self.accountant
        self._is_busy = False
        self._set_stage()

    def _set_stage(self):
        """For what must be in place before the first policy."""

    def _play_acts(self, acts, steps, first=()):
        world, dice = self.world, self.random
        acts = acts | {self._jump_the_clock: 1.5 * self.has_clock_jumps, self._crash: 0.3, self._do_chore: 3}
        for one in self._bystanders:
            acts |= one.acts()
        acts = {act: weight * dice.choice((0.5, 1, 1, 3)) for act, weight in acts.items()}
        world.interrupt, self.line.is_bad = self._maybe_interrupt, True
        for act in (*first, *dice.choices(list(acts), list(acts.values()), k=steps)):
            self._attempt(act)
            self._attempt(self.pager.deliver)
            roll = dice.random()
            if roll < 0.08:
                with self._undisturbed():
                    world.settle()
                    self._check_now()
            elif roll < 0.3:
                self._attempt(world.settle)
            self.seen["act"] += 1
        world.interrupt, self.line.is_bad = lambda step: None, False
        world.settle()
        self._put_clock_right()
        self.meters.finish()
        self.callers.finish()

    def _attempt(self, act):
        try:
            with contextlib.suppress(InvalidInput, Conflict, Unavailable):
                act()
        except Crash:
            self._recover()
        # After a failed transaction, this is what loads the pool again.
        with self.world.pool.reading():
            pass

    def _crash(self):
        raise Crash

    def _recover(self):
        """The control plane is down for a while, and all else goes on without it."""
        self.seen["crash"] += 1
        downtime_ms = self.random.choice((0, 2_000, 10 * MINUTE_MS))
        self._stay_down(downtime_ms)
        if downtime_ms:
            self.meters.read(min(downtime_ms, MINUTE_MS))
            self.callers.call()
        self._restart()
        self._attempt(self.world.settle)

    def _stay_down(self, downtime_ms):
        self.world.pass_unwatched(downtime_ms)

    def _restart(self):
        with self._undisturbed():
            self.world.restart()
            self.pager.restart()

    @contextlib.contextmanager
    def _undisturbed(self):
        before = self.world.interrupt, self.line.is_bad
        self.world.interrupt, self.line.is_bad = lambda step: None, False
        yield
        self.world.interrupt, self.line.is_bad = before

    def _maybe_interrupt(self, step):
        roll = self.random.random() / self._rate_at(step)
        if roll < 1:
            self.seen[f"crash {step}"] += 1
            raise Crash
        if roll < 2 and step not in _CANNOT_FAIL:
            self.seen["reply lost" if step.startswith("after") else "call failed"] += 1
            raise Unavailable(f"no answer {step}")
        if roll < 4 and self.world.is_cycling and step not in _UNDER_THE_LOCK and not self._is_busy:
            self.seen["chore within a cycle"] += 1
            with contextlib.suppress(Unavailable):
                self._do_chore()

    def _rate_at(self, step):
        """Rare steps are interrupted more often."""
        return 0.1 if step.endswith(("remedy", "alert", "tallies", "chore")) else self.mishap_rate

    def _do_chore(self):
        """They have threads of their own, so one may come between any two steps of a cycle."""
        self._is_busy = True
        try:
            self.random.choice([chore for one in self._bystanders for chore in one.chores()])()
            self.world.interrupt("after chore")
        finally:
            self._is_busy = False

    def _jump_the_clock(self):
        jump_ms = self.random.choice((1_500, 40_000, 20 * MINUTE_MS, 3 * HOUR_MS))
        self._set_clock(self.world.skew_ms + self.random.choice((-1, 1)) * jump_ms)

    def _set_clock(self, skew_ms):
        if skew_ms != self.world.skew_ms:
            self.seen["clock forward" if skew_ms > self.world.skew_ms else "clock back"] += 1
            self.meters.distrust_times()
            self.world.set_clock(skew_ms)

    def _put_clock_right(self):
        """The record's time stands still until a clock that went back has caught up."""
        world = self.world
        if world.repeated:
            world.advance(max(0, *(high - world.clock() for _, high in world.repeated)) + 1000)

    def _wait_out(self, most_ms):
        """Ends early once nothing more is due, since time alone then changes nothing."""
        world, end_ms, stride_ms = self.world, self.world.now_ms + most_ms, 10 * MINUTE_MS
        world.settle()
        while world.now_ms < end_ms and world.next_moment_ms() is not None:
            world.advance(min(stride_ms, end_ms - world.now_ms))
            stride_ms *= 2
            world.settle()

    def _check_restart_disturbs_nothing(self):
        """Promise 3, at rest. Holds are not saved, so one may pass to a job that then evicts."""
        world = self.world

        def work():
            return {one.launch.run_id: one.task.signalled_ms for one in world.engine.live}

        self.pager.finish()
        if world.next_moment_ms() is None and not world.pool.state.holds:
            before, routes, last = work(), world.gateway.routes, world.store.events(None, 1)[0].id
            self._restart()
            world.settle()
            self.pager.finish()
            assert work() == before, "a restart disturbed work"
            assert _routed(world.gateway.routes) == _routed(routes), "a restart changed the routes"
            assert not (said := world.store.events(last, 10)), f"a restart had this to say: {said}"
            self.seen["restart at rest"] += 1

    def _conclude(self):
        world = self.world
        checks.check_endings(world)
        checks.check_flows(world)
        self.pager.finish()
        report = self.accountant.check(self.meters.suspects)
        self.meters.check(report)
        self.callers.check(report)
        for event in world.store.events(0, 1_000_000):
            self.seen[event.kind] += 1
            self.seen["reclaimed"] += event.kind == "evicted" and "quota of" in event.message
            self.seen["spare replica taken over"] += "production needs it" in event.message
            self.seen["dependency failed"] += event.message.startswith("it was to run after")
        return +self.seen


def _routed(routes):
    return {replica.run_id for endpoint in routes.endpoints for replica in endpoint.replicas}
