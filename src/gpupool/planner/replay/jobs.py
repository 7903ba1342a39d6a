"""The jobs of a replay: how long each waits, how far it has come, and what an interruption costs it."""

from collections.abc import Mapping
from heapq import heappop, heappush

from gpupool.planner.replay.agenda import Agenda
from gpupool.planner.replay.scenario import Scenario
from gpupool.policy.demand import Demand
from gpupool.policy.state import PoolState


class Patience:
    """Notices the moment at which a team has had more late jobs than it may."""

    def __init__(self, allowed_ms: Mapping[str, int], tolerated: Mapping[str, int]) -> None:
        self.allowed_ms = allowed_ms
        self._left = dict(tolerated)
        self.is_spent = False

    def note_late(self, team: str) -> None:
        self._left[team] -= 1
        self.is_spent |= self._left[team] < 0


class JobRuns:
    """A job's id is its position, padded so that ids sort as positions do."""

    def __init__(
        self, scenario: Scenario, state: PoolState, agenda: Agenda, patience: Patience | None
    ) -> None:
        self._state = state
        self._agenda = agenda
        self._patience = patience
        self._jobs = scenario.jobs
        self._launch_ms = scenario.launch_ms
        self._every_ms = scenario.checkpoint_every_ms
        self._queued_ms: dict[int, int] = {}
        self._left_ms: dict[int, int] = {}
        """Of jobs that were interrupted. The others have all their work left."""
        self._runs: dict[int, tuple[int, int, str]] = {}
        """When the work of each running job began, when its run is due to end, and its id."""
        self._signalled_ms: dict[int, int] = {}
        self._checkpoints: list[tuple[int, int, int]] | None = [] if _weighs_victims(scenario) else None
        self.waits_ms = [0] * len(scenario.jobs.asks)
        self.finished = 0
        self.last_end_ms = 0
        self.evictions = 0
        self.lost_gpu_ms = 0

    def start(self, demand_id: str, now_ms: int) -> None:
        job = int(demand_id)
        work_ms = now_ms + self._launch_ms
        waited_before_ms = self.waits_ms[job]
        if job in self._left_ms:
            self.waits_ms[job] += work_ms - self._queued_ms.pop(job)
            work_ms += self._jobs.asks[job].restart_ms
            end_ms = work_ms + self._left_ms[job]
        else:
            self.waits_ms[job] = work_ms - self._jobs.submit_ms[job]
            end_ms = work_ms + self._jobs.duration_ms[job]
        self._runs[job] = work_ms, end_ms, demand_id
        self._agenda.add(end_ms, self._end, job)
        if self._checkpoints is not None and self._every_ms and work_ms + self._every_ms < end_ms:
            heappush(self._checkpoints, (work_ms + self._every_ms, job, work_ms))
        if self._patience is not None and self.waits_ms[job]:
            team = self._jobs.asks[job].team
            if waited_before_ms <= self._patience.allowed_ms[team] < self.waits_ms[job]:
                self._patience.note_late(team)

    def evict(self, demand_id: str, deadline_ms: int, now_ms: int) -> None:
        """It takes all of its grace. Also for a run that has to hurry."""
        job = int(demand_id)
        if job not in self._signalled_ms:
            self._signalled_ms[job] = now_ms
            self.evictions += 1
        self._runs[job] = self._runs[job][0], deadline_ms, demand_id
        self._agenda.add(deadline_ms, self._end, job)

    def crash(self, demand_id: str, now_ms: int) -> None:
        job = int(demand_id)
        self._signalled_ms.pop(job, None)
        self._state.enqueue(self._interrupt(job, now_ms, signalled_ms=None))

    def tell_of_checkpoints(self, now_ms: int) -> None:
        """Only a decision reads them, so they are told just before one."""
        checkpoints, every_ms = self._checkpoints, self._every_ms
        while checkpoints and every_ms and checkpoints[0][0] <= now_ms:
            _, job, work_ms = heappop(checkpoints)
            if (run := self._runs.get(job)) is not None and run[0] == work_ms:
                saved_ms = now_ms - (now_ms - work_ms) % every_ms
                self._state.note_checkpoint(run[2], saved_ms)
                heappush(checkpoints, (saved_ms + every_ms, job, work_ms))

    def _end(self, now_ms: int, job: int) -> None:
        run = self._runs.get(job)
        if run is None or run[1] != now_ms:
            return
        if job in self._signalled_ms:
            demand = self._interrupt(job, now_ms, self._signalled_ms.pop(job))
            self._state.enqueue(demand._replace(ask=demand.ask._replace(has_given_way=True)))
            return
        self._state.remove(run[2], now_ms)
        del self._runs[job]
        if job in self._left_ms:
            self.lost_gpu_ms += self._jobs.asks[job].restart_ms * self._jobs.asks[job].total_gpus
        self.finished += 1
        self.last_end_ms = now_ms

    def _interrupt(self, job: int, now_ms: int, signalled_ms: int | None) -> Demand:
        work_ms, _, demand_id = self._runs.pop(job)
        ask = self._jobs.asks[job]
        worked_ms = max(0, (now_ms if signalled_ms is None else signalled_ms) - work_ms)
        if self._every_ms:
            saved_ms = worked_ms - worked_ms % self._every_ms
        else:
            saved_ms = worked_ms if self._every_ms == 0 and signalled_ms is not None else 0
        began_ms = work_ms - self._launch_ms - (ask.restart_ms if job in self._left_ms else 0)
        self.lost_gpu_ms += max(0, now_ms - began_ms - saved_ms) * ask.total_gpus
        self._left_ms[job] = self._left_ms.get(job, self._jobs.duration_ms[job]) - saved_ms
        self._queued_ms[job] = now_ms
        return self._state.remove(demand_id, now_ms)


def _weighs_victims(scenario: Scenario) -> bool:
    """With one priority and no quota nothing is ever evicted, and the policy need not hear of checkpoints."""
    asks = {*scenario.jobs.asks, *(service.ask for service in scenario.services)}
    has_quotas = any(team.quota for team in scenario.pool.teams.values())
    return has_quotas or len({ask.priority for ask in asks}) > 1
