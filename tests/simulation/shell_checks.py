"""Jobs with an `idle_timeout`: each is stopped once its time is up, and no sooner."""

from gpupool.control.remote.idleness import IDLE_TIMEOUT
from gpupool.domain.units import MINUTE_MS

_FRESH_MS = MINUTE_MS
"""No reading counts for longer."""


class Shells:
    """The pool may know of more use than is certain, so each run has an earliest and a latest end."""

    def __init__(self, world, seen, meters):
        self._world, self._seen, self._meters = world, seen, meters
        self._used_ms, self._maybe_used_ms = {}, {}
        self._seen_idle = {}
        """The GPUs of each whose own readings, which show it idle, have taken the place of earlier ones."""

    def open_runs(self):
        pool = self._world.pool
        return {
            run.id: timeout_ms
            for run in pool.runs.values()
            if (timeout_ms := getattr(pool.workloads[run.workload_id].spec, "idle_timeout_ms", None))
            if run.started_ms and not run.stop_cause
        }

    def restart(self):
        self._used_ms, self._maybe_used_ms = {}, {}

    def note_try(self, run_id):
        """A visit that fails on its way may count as use."""
        if run_id in self._used_ms:
            self._maybe_used_ms[run_id] = self._world.now_ms

    def note_use(self, run_id):
        if run_id in self._used_ms:
            self._used_ms[run_id] = self._maybe_used_ms[run_id] = self._world.now_ms

    def note_readings(self, nodes):
        world = self._world
        for process in world.engine.live:
            is_busy = "IDLE" not in process.launch.env
            is_read = any(gpu[0] in nodes and self._meters.is_sure_of(gpu) for gpu in process.gpus)
            if is_busy and is_read and process.launch.run_id in self._used_ms:
                self._seen["shell busy"] += 1
                self.note_use(process.launch.run_id)
            is_heard = all(gpu[0] in nodes for gpu in process.gpus)
            if not is_busy and is_heard and process.launch.run_id in self._used_ms:
                self._seen_idle[process.launch.run_id] = process.gpus

    def _may_look_busy(self, run_id):
        world = self._world
        if not world.pool.runs[run_id].gpus:
            return False
        if run_id in self._seen_idle and all(map(self._meters.is_sure_of, self._seen_idle[run_id])):
            self._seen["shell idle"] += 1
            return False
        gone_back_ms = sum(high - low for low, high in world.repeated)
        return world.has_agents and world.now_ms <= self._meters.read_ms + _FRESH_MS + gone_back_ms

    def checked(self, tend):
        """Returns when the next may be due."""
        world, before = self._world, self.open_runs()
        for run_id in before:
            if run_id not in self._used_ms or world.pool.engine_problem:
                self._used_ms[run_id] = self._maybe_used_ms[run_id] = world.now_ms
            elif self._may_look_busy(run_id):
                self._maybe_used_ms[run_id] = world.now_ms
        tend()
        after = self.open_runs()
        for run_id, timeout_ms in before.items():
            if run_id in after:
                assert world.now_ms - self._maybe_used_ms[run_id] <= timeout_ms, f"{run_id} idles on"
            elif IDLE_TIMEOUT in world.pool.runs[run_id].detail:
                assert world.now_ms - self._used_ms[run_id] >= timeout_ms, f"{run_id} was stopped in its time"
                self._seen["idle shell stopped"] += 1
        return min((self._maybe_used_ms[one] + ms + 1 for one, ms in after.items()), default=None)
