"""The nodes' GPU readings and the jobs' logs, and promise 4: what the pool says was measured, was."""

from collections import Counter, defaultdict

import pytest

from gpupool.control.work.progress import ProgressWatch
from gpupool.domain.units import HOUR_MS, MINUTE_MS, SECOND_MS
from gpupool.domain.wire.readings import GpuProcess, GpuReading, NodeReading
from gpupool.policy.idleness import IDLE_POLICY
from tests.simulation.checks import guaranteed_gpus
from tests.simulation.world import ADMIN

_STRANGER = GpuProcess(pid=666, name="miner", unix_user="eve", is_traced=True)
_RUNS_PID = 7
_UNREADABLE = "n0", 3
_TICK_MS = 10 * SECOND_MS
_WATTS = 100
_MJ_A_KWH = 3.6e9


class Meters:
    def __init__(self, world, dice, seen):
        self._world, self._dice, self._seen = world, dice, seen
        self.suspects = set()
        """The processes that `verify` may call strangers."""
        self._unsent = defaultdict(list)
        self._skews_ms = Counter()
        self.read_ms = world.now_ms
        self._taken = []
        """Every reading of a GPU that had figures: its start, its end, and which."""
        self._are_times_true = True
        self._may_drift = dice.random() < 0.2
        self._progress = None, None
        self.on_heard = lambda nodes: None

    def acts(self):
        return {self.measure: 2, self._look_at_top: 0.5, self._let_clock_drift: 0.5 * self._may_drift}

    def chores(self):
        telemetry = self._world.plane.telemetry
        return [telemetry.watch, telemetry.settler.keep_up]

    def distrust_times(self):
        """A reading that was buffered before a jump may be dated after a block has moved in."""
        self._are_times_true = False
        self.suspects.add(_RUNS_PID)

    def is_sure_of(self, gpu):
        """Whether the pool must believe a reading of it that has just come."""
        return self._are_times_true and gpu != _UNREADABLE and not self._world.pool.is_virtual

    def read(self, length_ms, silent=(), stranger_on=None):
        """Each node buffers a reading of the time up to now. Returns when that began."""
        world = self._world
        end_ms = world.now_ms
        start_ms, self.read_ms = max(end_ms - length_ms, self.read_ms), end_ms
        if start_ms == end_ms or not world.has_agents:
            return start_ms
        holders = {gpu: one for one in world.engine.live for gpu in one.gpus}
        for name, node in world.engine.nodes.items():
            if name in silent:
                continue
            gpus = []
            for index, uuid in enumerate(node.gpu_ids):
                if (name, index) == _UNREADABLE:
                    gpus.append(GpuReading(uuid=uuid, index=index, problem="it does not answer"))
                    continue
                holder = holders.get((name, index))
                processes = (
                    (GpuProcess(pid=_RUNS_PID, is_traced=True, run_id=holder.launch.run_id),)
                    if holder
                    else ()
                )
                gpus.append(
                    GpuReading(
                        uuid=uuid,
                        index=index,
                        utilization=0.0 if holder and "IDLE" in holder.launch.env else 0.9,
                        energy_mj=_WATTS * (end_ms - start_ms),
                        processes=processes + (_STRANGER,) * ((name, index) == stranger_on),
                    )
                )
                self._taken.append((start_ms, end_ms, (name, index)))
            skew_ms = self._skews_ms[name] + (0 if world.engine.cluster else world.skew_ms)
            self._unsent[name].append(
                NodeReading(
                    start_ms=start_ms + skew_ms, end_ms=end_ms + skew_ms, source="nvml", gpus=tuple(gpus)
                )
            )
        return start_ms

    def finish(self):
        self._world.advance(2 * SECOND_MS)
        self.read(SECOND_MS)
        self._send(self._unsent)
        self._world.advance(2 * MINUTE_MS)
        self._world.plane.telemetry.watch()
        self._look_at_top()

    def check(self, report):
        world = self._world
        is_virtual = any(one.virtual for one in world.engine.nodes.values())
        assert report.virtual == is_virtual, "virtual GPUs are not labelled"
        taken = [] if is_virtual else self._taken
        energy_kwh = _WATTS * sum(end_ms - start_ms for start_ms, end_ms, _ in taken) / _MJ_A_KWH
        assert (report.energy_kwh or 0) <= energy_kwh + 1e-9, "more energy is reported than was measured"
        if self._are_times_true:
            assert (report.energy_kwh or 0) == pytest.approx(energy_kwh), "readings were lost"
            self._check_hours(report, taken)
        self._check_stops()

    def measure(self):
        world, dice = self._world, self._dice
        silent = [name for name in world.engine.nodes if dice.random() < 0.1]
        cut_off = [name for name in world.engine.nodes if dice.random() < 0.1]
        for _ in range(dice.choice((1, 4, 5))):
            world.advance(_TICK_MS)
            world.engine.catch_up()
            guaranteed = sorted(guaranteed_gpus(world.pool).keys() - {_UNREADABLE})
            stranger_on = dice.choice(guaranteed) if guaranteed and dice.random() < 0.08 else None
            self.suspects |= {_STRANGER.pid} if stranger_on else set()
            began_ms = self.read(_TICK_MS, silent, stranger_on)
            heard = [name for name in self._unsent if name not in silent + cut_off]
            self._send(heard)
            self.on_heard(heard)
            if stranger_on and stranger_on[0] in heard:
                self._check_stranger_is_known(stranger_on, began_ms)
            for process in world.engine.live:
                if "QUIET" not in process.launch.env:
                    world.engine.logs[process.launch.run_id, 0] += b"."
            world.plane.telemetry.watch()
            self._progress_watch().watch()

    def _progress_watch(self):
        world = self._world
        if self._progress[0] is not world.pool:
            self._progress = world.pool, ProgressWatch(world.pool, world.engine, world.wake)
        return self._progress[1]

    def _send(self, names):
        """What was not confirmed is sent again, with what has come since."""
        world = self._world
        for name in names:
            unsent = self._unsent[name]
            self._seen["readings late"] += len(unsent) > 1
            while unsent:
                world.plane.telemetry.sink.take(name, unsent[:3], len(unsent) > 3)
                world.interrupt("after readings")
                del unsent[:3]

    def _let_clock_drift(self):
        self.distrust_times()
        self._seen["node's clock wrong"] += 1
        name = self._dice.choice(list(self._world.engine.nodes))
        self._skews_ms[name] = self._dice.choice((0, -HOUR_MS, -30_000, 30_000, HOUR_MS))

    def _check_stranger_is_known(self, gpu, began_ms):
        """A reading that began before the block was there may show what had the GPU until then."""
        if self._are_times_true and not self._world.pool.is_virtual:
            shown = next(one for one in self._top() if (one.node, one.index) == gpu)
            block = next(
                one
                for one in self._world.pool.reservations.values()
                for place in one.placements
                if one.expires_ms is None and place.node == gpu[0] and gpu[1] in place.gpus
            )
            is_new = block.since_ms > began_ms
            assert shown.has_stranger or is_new, "a stranger on a guarantee's GPU went unreported"

    def _top(self):
        return self._world.plane.telemetry.gpus(ADMIN).gpus

    def _look_at_top(self):
        since_ms = self._world.now_ms - 2 * MINUTE_MS
        fresh = {gpu for _, end_ms, gpu in self._taken if end_ms > since_ms or not self._are_times_true}
        for gpu in self._top():
            if gpu.virtual or (gpu.node, gpu.index) not in fresh:
                assert gpu.utilization is None, f"made up: {gpu}"
                assert gpu.state not in ("busy", "idle"), f"made up: {gpu}"

    def _check_hours(self, report, taken):
        """To the millisecond on one machine. A cluster accounts in whole seconds."""
        world = self._world
        by_gpu, measured_ms = defaultdict(list), Counter()
        for start_ms, end_ms, gpu in taken:
            by_gpu[gpu].append((start_ms, end_ms))
        for process in (one for one in world.engine.history.values() if not one.is_exam):
            began_ms, ended_ms = process.task.started_ms, process.task.ended_ms or world.now_ms
            for start_ms, end_ms in (one for gpu in process.gpus for one in by_gpu[gpu] if began_ms):
                measured_ms[process.launch.name] += max(0, min(end_ms, ended_ms) - max(start_ms, began_ms))
        found_ms = Counter()
        for row in report.rows:
            found_ms[row.workload] += round(((row.busy_gpu_hours or 0) + (row.idle_gpu_hours or 0)) * HOUR_MS)
        for name, truth_ms in measured_ms.items() if not world.engine.cluster else ():
            assert found_ms[name] == truth_ms, f"{name} was measured for {truth_ms} ms, not {found_ms[name]}"
        assert found_ms.total() <= sum(end_ms - start_ms for start_ms, end_ms, _ in taken)
        self._seen["run measured"] += len(+found_ms)

    def _check_stops(self):
        world = self._world
        told = {
            (one.kind, one.workload_id) for one in world.store.events(0, 10**6, kinds=("idle", "stalled"))
        }
        for job in (*world.store.ended_workloads(10**6, None), *world.pool.workloads.values()):
            if job.stopped_by == IDLE_POLICY:
                self._seen["stopped as idle"] += 1
                assert ("idle", job.id) in told, f"{job.name} was stopped as idle with no warning"
            if ("idle", job.id) in told:
                assert "IDLE" in job.spec.env, f"{job.name} was busy, and was called idle"
            if ("stalled", job.id) in told:
                assert "QUIET" in job.spec.env, f"{job.name} wrote its log, and was called stalled"
